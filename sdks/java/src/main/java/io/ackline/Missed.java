package io.ackline;

/** What a schedule publishes after a time in which nobody leased on its topic. */
public enum Missed {
  /** One message, for the last due time. */
  ONCE,
  /** None, unless the last due time was less than a minute ago. */
  SKIP,
  /** One for each due time, up to the last 1,000. */
  ALL
}
