package io.ackline;

import java.lang.ref.Cleaner;

/** The core's entry points, in bindings-java. Each returns what {@link Reply#open} reads. */
final class Native {
  /** Drops the core's objects once their Java owners are unreachable. */
  static final Cleaner CLEANER = Cleaner.create();

  private Native() {}

  static native byte[] start();

  static native byte[] connect(byte[] request, int length);

  static native byte[] call(long client, byte[] request, int length);

  static native byte[] submit(long client, long ticket, byte[] request, int length);

  static native byte[] drain();

  static native byte[] cancel(long ticket);

  static native byte[] handedOver(long ticket, boolean taken);

  static native byte[] dropClient(long client);
}
