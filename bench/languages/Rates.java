import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.ConnectOptions;
import io.ackline.ConsumeOptions;
import io.ackline.Durability;
import io.ackline.Message;
import io.ackline.Outgoing;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Random;

/** Prints the rates of batch publishing, batch draining and consume: URL DURABILITY COUNT. */
final class Rates {
  private final Client client;
  private final String topic;
  private final byte[][] payloads;
  private final List<byte[]> arrived = new ArrayList<>();

  private Rates(Client client, String topic, int count) {
    this.client = client;
    this.topic = topic;
    payloads = new byte[count][256];
    Arrays.stream(payloads).forEach(new Random()::nextBytes);
  }

  public static void main(String[] args) throws Exception {
    var durability = Durability.valueOf(args[1].toUpperCase(Locale.ROOT));
    int count = Integer.parseInt(args[2]);
    var options = ConnectOptions.builder().durability(durability).build();
    try (Client client = Ackline.connect(args[0], options)) {
      new Rates(client, "warm-up", count).measure();
      System.out.println(new Rates(client, "measured", count).measure());
    }
  }

  private String measure() throws Exception {
    client.subscribe(topic, "batches");
    client.subscribe(topic, "consumer");
    return rate(this::publish) + " " + checkedRate(this::drain) + " " + checkedRate(this::consume);
  }

  private void publish() {
    for (int start = 0; start < payloads.length; start += 100) {
      client.publishBatch(
          topic, Arrays.stream(payloads, start, start + 100).map(Outgoing::of).toList());
    }
  }

  private void drain() {
    List<Message> messages;
    while (!(messages = client.leaseTopic(topic, "batches", 100)).isEmpty()) {
      messages.forEach(message -> arrived.add(message.payload()));
      client.ackMessages(messages);
    }
  }

  private void consume() throws Exception {
    var options = ConsumeOptions.builder().exitOnEmpty(true).build();
    client.consume(topic, "consumer", message -> arrived.add(message.payload()), options).join();
  }

  private double rate(Work work) throws Exception {
    long began = System.nanoTime();
    work.run();
    return payloads.length * 1e9 / (System.nanoTime() - began);
  }

  private double checkedRate(Work work) throws Exception {
    double result = rate(work);
    if (!Arrays.deepEquals(arrived.toArray(), payloads)) {
      throw new IllegalStateException("not every message arrived once");
    }
    arrived.clear();
    return result;
  }

  private interface Work {
    void run() throws Exception;
  }
}
