package io.ackline;

import java.util.concurrent.CancellationException;

/** How a wait that cannot throw {@link InterruptedException} answers an interrupt. */
final class Interrupts {
  private Interrupts() {}

  /** Throws if this thread is interrupted, and leaves it so. */
  static void check() {
    if (Thread.currentThread().isInterrupted()) {
      throw new CancellationException("the thread was interrupted while it waited for messages");
    }
  }
}
