package io.ackline;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** One link of a pipeline. It has a task, or branches, or (a batch) neither. */
record Stage(Map<String, Object> fields, Task<?> task, List<List<Stage>> branches) {
  static Stage call(Task<?> task, Integer concurrency) {
    return new Stage(kind("call").setIfGiven("concurrency", concurrency).toMap(), task, null);
  }

  static Stage batch(Integer size, Duration wait) {
    return new Stage(
        kind("batch").setIfGiven("size", size).setIfGiven("wait", wait).toMap(), null, null);
  }

  static Stage branch(List<List<Stage>> branches) {
    return new Stage(kind("branch").toMap(), null, branches);
  }

  static Stage publish(String topic, Integer concurrency) {
    Task<List<?>> task =
        (records, worker) -> worker.publish(records.stream().map(Stage::outgoing).toList());
    return new Stage(
        kind("publish").set("topic", topic).setIfGiven("concurrency", concurrency).toMap(),
        task,
        null);
  }

  /**
   * Describes stages to the core, and adds their tasks to the list that the description indexes.
   */
  static List<Object> describe(List<Stage> stages, List<Task<?>> tasks) {
    List<Object> described = new ArrayList<>();
    for (Stage stage : stages) {
      Fields fields = new Fields().setAll(stage.fields);
      if (stage.task != null) {
        fields.set("call", tasks.size());
        tasks.add(stage.task);
      } else if (stage.branches != null) {
        fields.set("branches", stage.branches.stream().map(one -> describe(one, tasks)).toList());
      }
      described.add(fields.toMap());
    }
    return described;
  }

  private static Fields kind(String kind) {
    return new Fields().set("kind", kind);
  }

  private static Outgoing outgoing(Object record) {
    if (record instanceof Outgoing item) {
      return item;
    } else if (record instanceof String text) {
      return Outgoing.of(text);
    } else if (record instanceof byte[] bytes) {
      return Outgoing.of(bytes);
    } else if (record instanceof Message message) {
      return Outgoing.from(message);
    }
    throw new InvalidArgumentException(
        "cannot publish %s; map it to a String, a byte[] or an Outgoing first"
            .formatted(record == null ? "null" : "a " + record.getClass().getName()),
        false);
  }
}
