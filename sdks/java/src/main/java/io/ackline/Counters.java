package io.ackline;

import java.util.Map;

/** What a consumer counts, as it reports them to its own process and to the store. */
abstract class Counters extends Report {
  Counters(Map<?, ?> fields) {
    super(fields);
  }

  /** Deliveries that it leased, repeats included. */
  public long received() {
    return whole("received");
  }

  /** Messages acked, by it or by the application while it held them. */
  public long acked() {
    return whole("acked");
  }

  /** Messages nacked or rejected, likewise. */
  public long failed() {
    return whole("failed");
  }

  /** Messages given back with no attempt spent. */
  public long released() {
    return whole("released");
  }

  /** Messages left unsettled at the end, or settled without the back end's confirmation. */
  public long unconfirmed() {
    return whole("unconfirmed");
  }

  /** Leases that it lost after their work had started. */
  public long lost() {
    return whole("lost");
  }

  /** Its leasing and settling calls that failed, as in an outage. */
  public long errors() {
    return whole("errors");
  }

  /** Messages that it holds now, or whose outcome is on its way to the back end. */
  public long inFlight() {
    return whole("in_flight");
  }

  /** Handlers and stages that are at work now. */
  public long running() {
    return whole("running");
  }
}
