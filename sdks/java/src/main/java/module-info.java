/** At-least-once messaging as a library. Start at {@link io.ackline.Ackline}. */
module io.ackline {
  requires static jdk.unsupported; // For signals, where the runtime has it.

  exports io.ackline;
}
