import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.ToNumberPolicy;
import io.ackline.AcklineException;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;

/** Speaks the protocol in sdks/parity/README.md. */
public final class ParityDriver {
  private static final Gson GSON =
      new GsonBuilder()
          .serializeNulls()
          .setObjectToNumberStrategy(ToNumberPolicy.LONG_OR_DOUBLE)
          .create();
  private static final PrintStream OUT =
      new PrintStream(new FileOutputStream(FileDescriptor.out), true, UTF_8);

  private static final AtomicLong LAST_CALLBACK = new AtomicLong();
  private static final Map<Object, CompletableFuture<Map<?, ?>>> CALLBACKS =
      new ConcurrentHashMap<>();

  private ParityDriver() {}

  public static void main(String[] args) throws IOException {
    Api api = new Api(List.of(args).contains("--async"));
    ExecutorService threads = Executors.newCachedThreadPool();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Map<?, ?> request = GSON.fromJson(line, Map.class);
      if (request.containsKey("resume")) {
        CALLBACKS.remove(request.get("resume")).complete(request);
      } else {
        threads.execute(() -> serve(api, request));
      }
    }
    Runtime.getRuntime().halt(0);
  }

  /** Asks the runner what a function should do, and waits for its answer. */
  static Map<?, ?> ask(Object function, Object argument) {
    long callback = LAST_CALLBACK.incrementAndGet();
    CompletableFuture<Map<?, ?>> answer = new CompletableFuture<>();
    CALLBACKS.put(callback, answer);
    Object args = Values.encode(Collections.singletonList(argument));
    send(Map.of("callback", callback, "function", function, "args", args));
    return answer.join();
  }

  static void send(Map<String, Object> line) {
    OUT.println(GSON.toJson(line));
  }

  private static void serve(Api api, Map<?, ?> request) {
    Map<String, Object> reply = new HashMap<>(Map.of("id", request.get("id")));
    try {
      Object target = request.get("on") == null ? null : Values.lookUp(request.get("on"));
      reply.put("ok", Values.encode(api.call(target, request)));
    } catch (Throwable thrown) {
      reply.put(
          "error", describe(thrown instanceof CompletionException ? thrown.getCause() : thrown));
    }
    send(reply);
  }

  private static Map<String, Object> describe(Throwable thrown) {
    AcklineException known = thrown instanceof AcklineException error ? error : null;
    Map<String, Object> error = new HashMap<>();
    error.put("code", known == null ? null : known.code().toString());
    error.put("retryable", known != null && known.retryable());
    error.put("maybe_applied", known != null && known.maybeApplied());
    error.put("class", thrown.getClass().getSimpleName());
    error.put("message", thrown.getMessage());
    return error;
  }
}
