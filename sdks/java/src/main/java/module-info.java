/** At-least-once messaging as a library. Start at {@link io.ackline.Ackline}. */
module io.ackline {
  requires transitive java.sql;
  requires static jdk.unsupported; // For signals, where the runtime has it.

  exports io.ackline;
}
