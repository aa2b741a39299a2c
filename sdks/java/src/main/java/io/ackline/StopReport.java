package io.ackline;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What a consumer has done since it started. */
public final class StopReport extends Report {
  private StopReport(Map<?, ?> fields) {
    super(fields);
  }

  static StopReport read(Reply reply) {
    Map<String, Long> fields = new LinkedHashMap<>();
    List.of("acked", "released", "unconfirmed").forEach(name -> fields.put(name, reply.int64()));
    return new StopReport(fields);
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
