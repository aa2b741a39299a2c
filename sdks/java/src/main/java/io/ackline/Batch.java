package io.ackline;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** What the messages of one call share. The layout is in core/src/bridge/wire.rs. */
record Batch(Client client, byte[] bytes, String topic, String subscription, byte[] receiptPrefix) {

  /** Makes a view of the message whose fields begin at {@code start}. */
  @FunctionalInterface
  interface View<M> {
    M at(Batch batch, int start);
  }

  static <M> List<M> read(Client client, Reply reply, View<M> view) {
    int count = reply.int32();
    Batch batch = new Batch(client, reply.bytes, reply.text(), reply.text(), reply.blob());
    List<M> messages = new ArrayList<>(count);
    for (int i = 0; i < count; i++) {
      messages.add(view.at(batch, reply.position() + Integer.BYTES));
      reply.skipBlob();
    }
    return Collections.unmodifiableList(messages);
  }
}
