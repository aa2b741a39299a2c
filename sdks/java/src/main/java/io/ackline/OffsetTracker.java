package io.ackline;

import java.lang.ref.Reference;
import java.util.OptionalLong;

/**
 * Says which offset is safe to commit, for people who keep their own Kafka client and finish
 * records out of order. Use one for each topic. Only tracked offsets count, so gaps never stall it.
 */
public final class OffsetTracker {
  private final long handle;

  /** A tracker of no offsets. */
  public OffsetTracker() {
    NativeLibrary.load();
    long handle = Reply.open(Native.newTracker()).int64();
    Native.CLEANER.register(this, () -> Native.dropTracker(handle));
    this.handle = handle;
  }

  /** Like {@link #track(long, int)} on partition 0. */
  public void track(long offset) {
    track(offset, 0);
  }

  /** Notes a record that was received. Tracking an offset again forgets those from there up. */
  public void track(long offset, int partition) {
    open(Native.track(handle, offset, partition));
  }

  /** Like {@link #ack(long, int)} on partition 0. */
  public OptionalLong ack(long offset) {
    return ack(offset, 0);
  }

  /** Notes a finished record, and returns the next offset to commit if that has moved. */
  public OptionalLong ack(long offset, int partition) {
    Reply reply = open(Native.ackOffset(handle, offset, partition));
    return reply.remaining() == 0 ? OptionalLong.empty() : OptionalLong.of(reply.int64());
  }

  /** Forgets a partition that now belongs to someone else. */
  public void revoke(int partition) {
    open(Native.revoke(handle, partition));
  }

  private Reply open(byte[] reply) {
    Reference.reachabilityFence(this);
    return Reply.open(reply);
  }
}
