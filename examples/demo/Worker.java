import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.ConsumeOptions;
import io.ackline.Message;
import java.time.Duration;
import java.util.logging.Level;
import java.util.logging.Logger;

/** Bills orders until it is told to stop, and reports each to the demo on standard output. */
final class Worker {
  public static void main(String[] args) throws Exception {
    // The demo prints each failure in one line, in place of its stack trace.
    Logger.getLogger("").setLevel(Level.OFF);
    var options =
        ConsumeOptions.builder()
            .visibility(Duration.ofSeconds(2))
            .backoff(Duration.ofMillis(100))
            .build();
    try (Client client = Ackline.connect(args[0])) {
      var consumer = client.consume("orders", "billing", Worker::bill, options);
      System.out.println("ready");
      consumer.run();
    }
  }

  private static void bill(Message message) throws InterruptedException {
    String[] fields = message.text().split(",");
    String order = fields[0];
    String quantity = fields[2];
    if (message.headers().containsKey("hang") && message.attempt() == 1) {
      System.out.println("hanging " + order);
      Thread.sleep(600_000);
    }
    if (!quantity.matches("\\d+")) {
      System.out.println("failed " + order + " " + message.attempt());
      throw new IllegalArgumentException("the quantity \"" + quantity + "\" is not a number");
    }
    Thread.sleep(10L * Integer.parseInt(quantity));
    System.out.println("billed " + order);
  }
}
