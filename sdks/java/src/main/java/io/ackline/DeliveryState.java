package io.ackline;

/** What has become of a message on one subscription. Later releases may add states. */
public enum DeliveryState {
  /** See {@link PendingState#READY}. */
  READY,
  /** See {@link PendingState#LEASED}. */
  LEASED,
  /** See {@link PendingState#DELAYED}. */
  DELAYED,
  /** See {@link PendingState#BLOCKED}. */
  BLOCKED,
  /** It is a dead letter. */
  DEAD,
  /** It was acked or skipped, or is not for this subscription. */
  SETTLED
}
