package io.ackline;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** What the messages of one call share. The layout is in core/bridge/src/wire.rs. */
record Batch(Client client, byte[] bytes, String topic, String subscription, String receiptPrefix) {

  /** Makes a view of the message whose fields begin at {@code start}. */
  @FunctionalInterface
  interface View<M> {
    M at(Batch batch, int start);
  }

  static <M> List<M> read(Client client, Reply reply, View<M> view) {
    int count = reply.int32();
    Batch batch = readHeader(client, reply);
    List<M> messages = new ArrayList<>(count);
    for (int i = 0; i < count; i++) {
      messages.add(batch.next(reply, view));
    }
    return Collections.unmodifiableList(messages);
  }

  static Batch readHeader(Client client, Reply reply) {
    return new Batch(client, reply.bytes, reply.text(), reply.text(), reply.text());
  }

  /** The same header for messages in another buffer. */
  Batch over(byte[] other) {
    return new Batch(client, other, topic, subscription, receiptPrefix);
  }

  <M> M next(Reply reply, View<M> view) {
    int start = reply.position() + Integer.BYTES;
    reply.skipBlob();
    return view.at(this, start);
  }
}
