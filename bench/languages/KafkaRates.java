import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.ConsumeOptions;
import io.ackline.Message;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Prints, for each round, the rates of consume and of a share consumer on a topic that is already
 * filled: SERVERS TOPIC COUNT ROUNDS.
 */
record KafkaRates(String servers, String topic, int count) {
  private static final Duration PATIENCE = Duration.ofSeconds(120);

  public static void main(String[] args) throws Exception {
    var rates = new KafkaRates(args[0], args[1], Integer.parseInt(args[2]));
    for (int round = Integer.parseInt(args[3]); round > 0; round--) {
      System.out.println(rates.ackline() + " " + rates.shareConsumer());
    }
  }

  private double ackline() throws Exception {
    String group = UUID.randomUUID().toString();
    List<byte[]> arrived = new ArrayList<>();
    try (Client client = Ackline.connect("kafka://" + servers)) {
      client.subscribe(topic, group);
      Message first = client.leaseTopic(topic, group, 1, PATIENCE, PATIENCE).get(0);
      long began = System.nanoTime();
      arrived.add(first.payload());
      first.ack();
      var options = ConsumeOptions.builder().exitOnEmpty(true).build();
      client.consume(topic, group, message -> arrived.add(message.payload()), options).join();
      return checkedRate(arrived, System.nanoTime() - began);
    }
  }

  private double shareConsumer() throws Exception {
    String group = UUID.randomUUID().toString();
    try (Admin admin = Admin.create(Map.<String, Object>of("bootstrap.servers", servers))) {
      var earliest = new ConfigEntry("share.auto.offset.reset", "earliest");
      var change = List.of(new AlterConfigOp(earliest, AlterConfigOp.OpType.SET));
      var resource = new ConfigResource(ConfigResource.Type.GROUP, group);
      admin.incrementalAlterConfigs(Map.of(resource, change)).all().get();
    }
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers",
            servers,
            "group.id",
            group,
            "share.acknowledgement.mode",
            "explicit",
            "max.poll.records",
            1000);
    List<byte[]> arrived = new ArrayList<>();
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaShareConsumer<>(config, bytes, bytes)) {
      consumer.subscribe(List.of(topic));
      long began = 0;
      while (arrived.size() < count) {
        var records = consumer.poll(PATIENCE);
        if (records.isEmpty()) {
          throw new IllegalStateException("the share consumer got nothing");
        }
        began = arrived.isEmpty() ? System.nanoTime() : began;
        for (var record : records) {
          arrived.add(record.value());
          consumer.acknowledge(record, AcknowledgeType.ACCEPT);
        }
      }
      // The earlier acks went with the fetches.
      consumer.commitSync();
      return checkedRate(arrived, System.nanoTime() - began);
    }
  }

  /** The payloads are random, so no two are alike. */
  private double checkedRate(List<byte[]> arrived, long nanoseconds) {
    long distinct = arrived.stream().map(ByteBuffer::wrap).distinct().count();
    if (arrived.size() != count || distinct != count) {
      throw new IllegalStateException("not every message arrived once");
    }
    return count * 1e9 / nanoseconds;
  }
}
