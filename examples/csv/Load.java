import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.ConsumeOptions;
import io.ackline.Consumer;
import io.ackline.Message;
import java.time.Duration;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Turns CSV files held in messages into batched writes. A file is acked only once each of its rows
 * has been written or filtered out. After {@code make build}, run:
 *
 * <pre>java -cp sdks/java/target/ackline.jar examples/csv/Load.java</pre>
 */
public class Load {
  record Row(String shop, String item, String price) {}

  public static void main(String[] args) {
    try (Client client = Ackline.connect("memory://")) {
      client.subscribe("files", "load");
      client.publishBatch("files", priceList("north"), priceList("south"), priceList("west"));

      Consumer consumer =
          client
              .pipeline("files", "load", ConsumeOptions.builder().exitOnEmpty(true).build())
              .flatMap(Load::rows)
              .filter(row -> !row.price().isEmpty())
              .batch(100, Duration.ofSeconds(30))
              .sink(Load::write);

      long acked = consumer.run().acked();
      System.out.println(acked + " files acked, " + client.stats("files", "load").lag() + " left");
    }
  }

  /** A file of 100 rows, of which the first has no price. */
  static String priceList(String shop) {
    return IntStream.range(0, 100)
        .mapToObj(item -> shop + ",item-" + item + "," + (item == 0 ? "" : item))
        .collect(Collectors.joining("\n", "shop,item,price\n", ""));
  }

  /** These files quote nothing. A real parser's stream fits here too, and is closed after use. */
  static Stream<Row> rows(Message file) {
    Stream<String[]> lines = file.text().lines().skip(1).map(line -> line.split(",", -1));
    return lines.map(cells -> new Row(cells[0], cells[1], cells[2]));
  }

  /** Stands in for one INSERT of many rows. A row can come twice, so a real one would upsert. */
  static void write(List<Row> batch) {
    System.out.println("wrote " + batch.size() + " rows");
  }
}
