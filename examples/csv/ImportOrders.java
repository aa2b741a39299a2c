import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.ConsumeOptions;
import io.ackline.Message;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Turns CSV files held in messages into batched writes. A file is acked only once the batches that
 * hold its rows are all written.
 */
final class ImportOrders {
  private static final Map<Integer, Integer> ORDERS = new ConcurrentHashMap<>();

  private record Row(int id, int quantity) {}

  public static void main(String[] args) throws InterruptedException {
    try (Client client = Ackline.connect("memory://")) {
      client.subscribe("files", "import");
      Stream.of(0, 100, 200).forEach(firstId -> client.publish("files", csvFile(firstId)));

      client
          .pipeline("files", "import", ConsumeOptions.builder().exitOnEmpty(true).build())
          .flatMap(ImportOrders::rows)
          .filter(row -> row.quantity() > 0)
          .batch(100)
          .sink(ImportOrders::write)
          .join();

      long left = client.stats("files", "import").lag();
      System.out.println(ORDERS.size() + " orders stored, " + left + " files left");
    }
  }

  private static String csvFile(int firstId) {
    return IntStream.range(firstId, firstId + 100)
        .mapToObj(id -> id + "," + id % 5)
        .collect(Collectors.joining("\n", "id,quantity\n", "\n"));
  }

  private static Stream<Row> rows(Message message) {
    Stream<String[]> lines = message.text().lines().skip(1).map(line -> line.split(","));
    return lines.map(fields -> new Row(Integer.parseInt(fields[0]), Integer.parseInt(fields[1])));
  }

  // A file can be delivered again, so writing a row twice must do no harm.
  private static void write(List<Row> batch) {
    batch.forEach(row -> ORDERS.put(row.id(), row.quantity()));
    System.out.println("wrote " + batch.size() + " rows");
  }
}
