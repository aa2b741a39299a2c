import io.ackline.Ackline;
import io.ackline.AsyncClient;
import io.ackline.Client;
import io.ackline.ConnectOptions;
import io.ackline.Durability;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** The Java program of footprint/threads.py: URL WORK COUNT. */
final class Crowd {
  private static final Duration LONG = Duration.ofSeconds(120);
  private static final Duration WAIT = Duration.ofSeconds(1);

  private Crowd() {}

  public static void main(String[] args) throws Exception {
    var options = ConnectOptions.builder().durability(Durability.RELAXED).timeout(LONG).build();
    try (Client client = Ackline.connect(args[0], options)) {
      if (args[1].equals("calls")) {
        calls(client.async(), Integer.parseInt(args[2]));
      } else {
        consumers(client, Integer.parseInt(args[2]));
      }
    }
  }

  private static void calls(AsyncClient client, int count) {
    client.subscribe("busy", "reader").join();
    client.subscribe("empty", "reader").join();
    List<CompletableFuture<?>> calls = new ArrayList<>();
    while (calls.size() < count) {
      calls.add(client.publish("busy", "x"));
      calls.add(client.leaseTopic("busy", "reader", 1));
      calls.add(client.leaseTopic("empty", "reader", 1, LONG, WAIT));
      calls.add(client.stats("empty", "reader"));
    }
    calls.forEach(CompletableFuture::join);
  }

  private static void consumers(Client client, int count) throws InterruptedException {
    for (int number = 0; number < count; number++) {
      String topic = "topic-" + number % 10;
      client.subscribe(topic, "reader-" + number);
      client.consume(topic, "reader-" + number, message -> {});
    }
    Thread.sleep(WAIT.toMillis());
  }
}
