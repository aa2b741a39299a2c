package io.ackline;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Objects;

/** The deliveries that a settling call names. */
@FunctionalInterface
interface Receipts {
  void writeTo(Request request);

  static Receipts of(Message message) {
    Objects.requireNonNull(message, "message");
    return request -> message.writeReceipt(request.size(1));
  }

  static Receipts of(String receipt) {
    return request -> request.size(1).text("a receipt", receipt);
  }

  static Receipts ofMessages(Collection<? extends Message> messages) {
    // A copy, so that the count is right even if another thread changes the collection.
    Message[] all = messages.toArray(new Message[0]);
    return request -> {
      request.reserve(all.length * 80L).size(all.length);
      for (Message message : all) {
        Objects.requireNonNull(message, "message").writeReceipt(request);
      }
    };
  }

  static Receipts ofTexts(Iterable<String> receipts) {
    return request -> {
      List<String> all = new ArrayList<>();
      receipts.forEach(all::add);
      request.size(all.size());
      all.forEach(receipt -> request.text("a receipt", receipt));
    };
  }
}
