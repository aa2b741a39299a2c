import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The Java Kafka client: SERVERS TOPIC PARTITIONS COUNT RECORD... Prints COUNT records, then sends
 * the given ones. A record is key,value,name,value,... in hex, with "-" for null.
 */
final class Peer {
  public static void main(String[] args) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", args[0]);
    var in = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(config, in, in)) {
      var partitions =
          IntStream.range(0, Integer.parseInt(args[2]))
              .mapToObj(number -> new TopicPartition(args[1], number))
              .toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      for (int left = Integer.parseInt(args[3]); left > 0; ) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          var line = new StringBuilder(hex(record.key()) + "," + hex(record.value()));
          for (var header : record.headers()) {
            line.append("," + hex(header.key().getBytes("UTF-8")) + "," + hex(header.value()));
          }
          System.out.println(line);
          left--;
        }
      }
    }
    var out = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(config, out, out)) {
      for (String line : List.of(args).subList(4, args.length)) {
        String[] fields = line.split(",", -1);
        var record = new ProducerRecord<>(args[1], bytes(fields[0]), bytes(fields[1]));
        for (int i = 2; i < fields.length; i += 2) {
          record.headers().add(new String(bytes(fields[i]), "UTF-8"), bytes(fields[i + 1]));
        }
        producer.send(record).get();
      }
    }
  }

  private static String hex(byte[] bytes) {
    return bytes == null ? "-" : HexFormat.of().formatHex(bytes);
  }

  private static byte[] bytes(String hex) {
    return hex.equals("-") ? null : HexFormat.of().parseHex(hex);
  }
}
