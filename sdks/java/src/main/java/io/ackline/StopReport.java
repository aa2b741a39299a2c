package io.ackline;

import java.util.Map;
import java.util.TreeMap;

/** What a consumer has done since it started. */
public final class StopReport extends Report {
  private StopReport(long acked, long released, long unconfirmed) {
    super(new TreeMap<>(Map.of("acked", acked, "released", released, "unconfirmed", unconfirmed)));
  }

  static StopReport read(Reply reply) {
    return new StopReport(reply.int64(), reply.int64(), reply.int64());
  }

  static StopReport of(ConsumerStats stats) {
    return new StopReport(stats.acked(), stats.released(), stats.unconfirmed());
  }

  /** Messages whose ack the back end confirmed. */
  public long acked() {
    return whole("acked");
  }

  /** Messages given back with no attempt spent. */
  public long released() {
    return whole("released");
  }

  /** Messages that were not known to be settled at the end. They may be delivered again. */
  public long unconfirmed() {
    return whole("unconfirmed");
  }
}
