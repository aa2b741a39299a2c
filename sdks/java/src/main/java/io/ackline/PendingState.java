package io.ackline;

/** Why an unsettled message is where it is. Later releases may add states. */
public enum PendingState {
  /** It can be leased. */
  READY,
  /** Its holder has it until it is due. */
  LEASED,
  /** It waits until it is due. */
  DELAYED,
  /** An earlier message with its key is unsettled. */
  BLOCKED
}
