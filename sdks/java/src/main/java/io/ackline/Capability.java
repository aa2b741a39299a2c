package io.ackline;

/** Something that not every back end can do. Later releases may add more. */
public enum Capability {
  /** {@code ackAndPublish}. */
  ACK_AND_PUBLISH,
  /** {@code publishBatch} is all or nothing. */
  ATOMIC_BATCH,
  /** {@code readTopic} and {@code ackTopic}. */
  CURSOR,
  /** Publishing with a {@code dedupId}. */
  DEDUP,
  /** Publishing with a {@code delay}. */
  DELAY,
  /** Ordered subscriptions. */
  ORDERED,
  /** {@code pause} and {@code resume}. */
  PAUSE,
  /** {@code pending}. */
  PENDING,
  /** {@code redrive} and {@code discardDeadLetters}. */
  REDRIVE,
  /** {@code retention}, {@code maxAge} and {@code cleanUp}. */
  RETENTION,
  /** {@code seek}. */
  SEEK
}
