package io.ackline;

/** What holds back a message that is otherwise ready. Later releases may add more. */
public enum Limit {
  /** The subscription is paused. */
  PAUSED,
  /** A handler asked the whole subscription to wait. */
  RETRY_LATER,
  /** The subscription's cap. */
  MAX_LEASED,
  /** The subscription's rate. */
  RATE,
  /** Its tenant is paused. */
  TENANT_PAUSED,
  /** A handler asked its tenant to wait. */
  TENANT_RETRY_LATER,
  /** Its tenant's cap. */
  TENANT_MAX_LEASED,
  /** Its tenant's rate. */
  TENANT_RATE
}
