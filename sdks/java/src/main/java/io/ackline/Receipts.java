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
    return request -> message.writeReceipt(request.size(1), null);
  }

  static Receipts of(String receipt) {
    return request -> writeText(request.size(1), receipt);
  }

  static Receipts ofMessages(Collection<? extends Message> messages) {
    // A copy, so that the count is right even if another thread changes the collection.
    Message[] all = messages.toArray(new Message[0]);
    return request -> {
      request.reserve(all.length * 24L + 256).size(all.length);
      String prefix = null;
      for (Message message : all) {
        prefix = Objects.requireNonNull(message, "message").writeReceipt(request, prefix);
      }
    };
  }

  static Receipts ofTexts(Iterable<String> receipts) {
    return request -> {
      List<String> all = new ArrayList<>();
      receipts.forEach(all::add);
      request.size(all.size());
      all.forEach(receipt -> writeText(request, receipt));
    };
  }

  static void writeText(Request request, String receipt) {
    request.text("a receipt", receipt).size(Request.NONE);
  }
}
