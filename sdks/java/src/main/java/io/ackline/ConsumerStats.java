package io.ackline;

import java.util.Map;

/** One consumer's counters, from its start, and what it is doing now. */
public final class ConsumerStats extends Counters {
  ConsumerStats(Map<?, ?> fields) {
    super(fields);
  }
}
