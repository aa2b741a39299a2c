package io.ackline;

/** When a consumer acks. */
public enum AckMode {
  /** Just before the handler starts: at most once. Errors are only reported. */
  EAGER,
  /** When the handler returns, unless it settled the message or took an {@link Ack} for it. */
  ON_SUCCESS,
  /** Never. The application settles, later and from any thread. */
  MANUAL
}
