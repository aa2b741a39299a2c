import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.Message;

/** Uses the packaged jar, away from the checkout. */
public class DistCheck {
  public static void main(String[] args) {
    try (Client client = Ackline.connect("check.db")) {
      client.subscribe("orders", "billing");
      String id = client.publish("orders", "two teapots");
      check(client.leaseTopic("orders", "billing").get(0).nack(), "nack");
      Message again = client.async().leaseTopic("orders", "billing").join().get(0);
      check(again.id().equals(id) && again.attempt() == 2, "redelivery");
      check(again.text().equals("two teapots"), "payload");
      check(again.ack() && client.stats("orders", "billing").lag() == 0, "ack");
    }
    System.out.println("The jar publishes, leases, nacks and acks.");
  }

  private static void check(boolean passed, String step) {
    if (!passed) {
      throw new AssertionError(step + " went wrong");
    }
  }
}
