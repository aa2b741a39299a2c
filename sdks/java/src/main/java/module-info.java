/** At-least-once messaging as a library. Start at {@link io.ackline.Ackline}. */
module io.ackline {
  requires jdk.unsupported; // For signals.

  exports io.ackline;
}
