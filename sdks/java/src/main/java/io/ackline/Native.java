package io.ackline;

import java.lang.ref.Cleaner;

/** The core's entry points, in bindings-java. Each returns what {@link Reply#open} reads. */
final class Native {
  /** Drops the core's objects once their Java owners are unreachable. */
  static final Cleaner CLEANER = Cleaner.create();

  private Native() {}

  static native byte[] start();

  static native byte[] connect(byte[] request);

  static native byte[] call(long client, byte[] request);

  static native byte[] submit(long client, long ticket, byte[] request);

  static native byte[] drain();

  static native byte[] takeReply(long ticket);

  static native byte[] cancel(long ticket);

  static native byte[] handedOver(long ticket, boolean taken);

  static native byte[] dropClient(long client);

  static native byte[] popLetter(long listing);

  static native byte[] dropLetters(long listing);

  static native byte[] startConsumer(long client, byte[] request);

  static native byte[] startOnDemand(long client, long ticket, byte[] request);

  static native byte[] begin(long consumer);

  static native byte[] abort(long consumer, byte[] request);

  static native byte[] next(long consumer, int worker, int outcome, int record, long waitMillis);

  static native byte[] nextAfter(long consumer, int worker, byte[] outcome);

  static native byte[] stop(long consumer, double seconds);

  static native byte[] join(long consumer, double seconds);

  static native byte[] stats(long consumer);

  static native byte[] leaseLost(long client, byte[] request);

  static native byte[] dropConsumer(long consumer);

  static native byte[] newAck(long callback);

  static native byte[] ackOf(long client, byte[] request);

  static native byte[] joinAcks(byte[] request);

  static native byte[] done(long ack);

  static native byte[] fail(long ack, byte[] request);

  static native byte[] fanout(long ack, int count);

  static native byte[] branch(long ack);

  static native byte[] dropAck(long ack);

  static native byte[] startPublish(long client, byte[] style, byte[] request);

  static native byte[] startAck(long client, byte[] style, byte[] request);

  static native byte[] advanceWork(long work, byte[] request);

  static native byte[] failWork(long work, byte[] request);

  static native byte[] dropWork(long work);

  static native byte[] newTracker();

  static native byte[] track(long tracker, long offset, int partition);

  static native byte[] ackOffset(long tracker, long offset, int partition);

  static native byte[] revoke(long tracker, int partition);

  static native byte[] dropTracker(long tracker);
}
