package io.ackline;

/** What survives a power loss. Nothing is ever lost to a killed process. */
public enum Durability {
  /** Everything. */
  STRICT,
  /** Publishes and settings. The last leases and acks may be undone, which only redelivers. */
  STANDARD,
  /** The last publishes may be lost too. */
  RELAXED
}
