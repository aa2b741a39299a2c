import io.ackline.Ack;
import io.ackline.Ackline;
import io.ackline.Client;
import io.ackline.ConnectOptions;
import io.ackline.Consumer;
import io.ackline.LeaseOptions;
import io.ackline.Messages;
import io.ackline.NackOptions;
import io.ackline.OffsetTracker;
import io.ackline.Outgoing;
import io.ackline.Pipeline;
import io.ackline.SubscribeOptions;
import io.ackline.TopicOptions;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** Turns Python's keyword options into Java's overloads and builders. */
final class Api {
  private static final Map<String, Supplier<Object>> BUILDERS =
      Map.of(
          "connect", ConnectOptions::builder,
          "create_topic", TopicOptions::builder,
          "subscribe", SubscribeOptions::builder,
          "lease_topic", LeaseOptions::builder,
          "nack", NackOptions::builder,
          "nack_message", NackOptions::builder,
          "nack_messages", NackOptions::builder);

  /** The options that overloads take, in order. */
  private static final List<String> POSITIONAL =
      List.of("limit", "after", "ids", "reason", "timeout", "partition");

  private final boolean async;

  Api(boolean async) {
    this.async = async;
  }

  Object call(Object target, Map<?, ?> request) throws Throwable {
    String name = (String) request.get("call");
    List<Object> args = Values.decodeAll(request.get("args"));
    Map<String, Object> options = Values.decodeOptions(request.get("options"));
    if (target == null) {
      return global(name, args, options);
    } else if (target instanceof Client client && Consuming.CLIENT_CALLS.contains(name)) {
      return Consuming.start(client, name, args, options);
    } else if (target instanceof Pipeline<?>) {
      return Consuming.addStage(target, name, args, options);
    } else if (target instanceof Messages messages && name.equals("next")) {
      return Consuming.next(messages);
    } else if (target instanceof Consumer consumer
        && name.equals("join")
        && options.get("timeout") == null) {
      consumer.join();
      return true;
    }
    adapt(target, name, args, options);
    if (async && target instanceof Client client) {
      return ((CompletableFuture<?>) Reflection.invoke(client.async(), name, args)).join();
    }
    return Reflection.invoke(target, name, args);
  }

  private Object global(String name, List<Object> args, Map<String, Object> options)
      throws Throwable {
    switch (name) {
      case "connect" -> {
        args.remove(null);
        addOptions(name, args, options);
        return Reflection.invoke(Ackline.class, name, args);
      }
      case "OffsetTracker" -> {
        return new OffsetTracker();
      }
      case "Ack" -> {
        return new Ack(ok -> Consuming.tell(args.get(0), ok));
      }
      case "Ack.of", "Ack.join" -> {
        return Reflection.invoke(Ack.class, name.substring("Ack.".length()), args);
      }
      case "forget" -> Values.forget((List<?>) args.get(0));
      case "collect" -> System.gc();
      case "panic" -> panic((Client) args.get(0));
      default -> throw new IllegalArgumentException("unknown call " + name);
    }
    return null;
  }

  private static void adapt(
      Object target, String name, List<Object> args, Map<String, Object> options) {
    if (name.equals("publish") && !options.isEmpty()) {
      args.set(1, Values.outgoing(args.get(1), options));
      return;
    }
    if (name.equals("publish_batch") || name.equals("ack_and_publish")) {
      List<?> items = (List<?>) args.remove(args.size() - 1);
      args.add(items.stream().map(Api::item).toList());
    }
    if (target instanceof Client
        && !args.isEmpty()
        && args.get(0) instanceof List<?> deliveries
        && deliveries.stream().anyMatch(String.class::isInstance)) {
      args.set(0, onlyIterable(deliveries));
    }
    if (name.equals("dead_letters") && options.get("after") != null) {
      options.putIfAbsent("limit", 100L);
    }
    addOptions(name, args, options);
  }

  private static void addOptions(String name, List<Object> args, Map<String, Object> options) {
    if (BUILDERS.containsKey(name) && !options.isEmpty()) {
      args.add(Reflection.build(BUILDERS.get(name).get(), options));
      return;
    }
    POSITIONAL.stream().map(options::remove).filter(Objects::nonNull).forEach(args::add);
    if (!options.isEmpty()) {
      throw new IllegalArgumentException(name + " has no option " + options.keySet());
    }
  }

  private static Object item(Object item) {
    return item instanceof Outgoing ? item : Values.outgoing(item, Map.of());
  }

  private static <T> Iterable<T> onlyIterable(List<T> items) {
    return items::iterator;
  }

  private void panic(Client client) throws Throwable {
    Method hook = Client.class.getDeclaredMethod("panic", boolean.class);
    hook.setAccessible(true);
    try {
      hook.invoke(client, async);
    } catch (InvocationTargetException thrown) {
      throw thrown.getCause();
    }
  }
}
