package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Another JVM, which runs one class's main method. */
final class Jvm implements AutoCloseable {
  final Process process;
  private final Path log;

  Jvm(Path folder, List<String> command) throws IOException {
    log = Files.createTempFile(folder, "jvm", ".log");
    process =
        new ProcessBuilder(command)
            .directory(folder.toFile())
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
  }

  static Jvm start(Path folder, Class<?> main, String... arguments) throws IOException {
    List<String> command = command(main.getName());
    command.addAll(List.of(arguments));
    return new Jvm(folder, command);
  }

  static List<String> command(String main, String... flags) {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    List<String> command = new ArrayList<>(List.of(java, "-XX:TieredStopAtLevel=1"));
    command.addAll(List.of(flags));
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main));
    return command;
  }

  String output() {
    try {
      return Files.readString(log);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  void awaitOutput(String text) {
    ClientFixture.await(text + " is printed", () -> !process.isAlive() || output().contains(text));
    assertTrue(output().contains(text), output());
  }

  /** Waits for an exit with this status, and returns the output. */
  String finish(int status) throws InterruptedException {
    assertTrue(process.waitFor(90, TimeUnit.SECONDS), "the JVM did not exit: " + output());
    assertEquals(status, process.exitValue(), output());
    return output();
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
