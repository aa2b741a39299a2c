import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.ConnectOptions;
import io.ackline.ConsumeOptions;
import io.ackline.Durability;
import io.ackline.Message;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Random;

/** The Java program of across_languages.py: URL DURABILITY COUNT PASSES. */
final class Rates {
  private final Client client;
  private final String topic;
  private final byte[][] payloads;
  private final List<byte[][]> batches = new ArrayList<>();
  private int arrived;
  private int matched;

  private Rates(Client client, String topic, byte[][] payloads) {
    this.client = client;
    this.topic = topic;
    this.payloads = payloads;
    for (int start = 0; start < payloads.length; start += 100) {
      batches.add(Arrays.copyOfRange(payloads, start, start + 100));
    }
  }

  public static void main(String[] args) throws Exception {
    var durability = Durability.valueOf(args[1].toUpperCase(Locale.ROOT));
    byte[][] payloads = new byte[Integer.parseInt(args[2])][256];
    Arrays.stream(payloads).forEach(new Random()::nextBytes);
    var options = ConnectOptions.builder().durability(durability).build();
    try (Client client = Ackline.connect(args[0], options)) {
      for (int number = 0; number < Integer.parseInt(args[3]); number++) {
        System.out.println(new Rates(client, "pass-" + number, payloads).measure());
      }
    }
  }

  private String measure() throws Exception {
    client.subscribe(topic, "batches");
    client.subscribe(topic, "consumer");
    return rate(this::publish) + " " + checkedRate(this::drain) + " " + checkedRate(this::consume);
  }

  private void read(Message message) {
    matched += Arrays.equals(message.payload(), payloads[arrived++]) ? 1 : 0;
  }

  private void publish() {
    for (byte[][] batch : batches) {
      client.publishBatch(topic, batch);
    }
  }

  private void drain() {
    List<Message> messages;
    while (!(messages = client.leaseTopic(topic, "batches", 100)).isEmpty()) {
      messages.forEach(this::read);
      client.ackMessages(messages);
    }
  }

  private void consume() throws Exception {
    var options = ConsumeOptions.builder().exitOnEmpty(true).build();
    client.consume(topic, "consumer", this::read, options).join();
  }

  private double rate(Work work) throws Exception {
    long began = System.nanoTime();
    work.run();
    return payloads.length * 1e9 / (System.nanoTime() - began);
  }

  private double checkedRate(Work work) throws Exception {
    arrived = matched = 0;
    double result = rate(work);
    if (arrived != payloads.length || matched != payloads.length) {
      throw new IllegalStateException("not every message arrived once");
    }
    return result;
  }

  private interface Work {
    void run() throws Exception;
  }
}
