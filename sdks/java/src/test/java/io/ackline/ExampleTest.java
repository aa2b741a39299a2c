package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ExampleTest {
  @Test
  void theCsvExampleWritesEveryPricedRowInBatches(@TempDir Path folder) throws Exception {
    String program = Path.of("../../examples/csv/Load.java").toAbsolutePath().toString();

    try (Jvm example = new Jvm(folder, Jvm.command(program))) {
      assertEquals(
          List.of("wrote 100 rows", "wrote 100 rows", "wrote 97 rows", "3 files acked, 0 left"),
          example.finish(0).lines().filter(line -> line.matches("wrote.*|.*acked.*")).toList());
    }
  }
}
