package io.ackline;

import java.util.Locale;

/** What waits when a message is put off. Later releases may add more. */
public enum RetryScope {
  /** Only the message. */
  MESSAGE,
  /** Every message of its tenant, on every worker. */
  TENANT,
  /** Every message of its subscription, on every worker. */
  SUBSCRIPTION;

  Request writeTo(Request request) {
    return request.optionalText("scope", this == MESSAGE ? null : name().toLowerCase(Locale.ROOT));
  }
}
