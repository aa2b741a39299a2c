package io.ackline;

import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/**
 * A payload with its options. An array is not copied until the call that publishes it, so leave it
 * unchanged until then.
 */
public final class Outgoing {
  /** A delay and the sizes of four blobs. */
  private static final int FIXED_SIZE = 24;

  // Exactly one of these two is set.
  private final byte[] bytes;
  private final String text;

  private final String key;
  private final Map<String, String> headers;
  private final Duration delay;
  private final String dedupId;

  private Outgoing(Builder builder) {
    bytes = builder.bytes;
    text = builder.text;
    key = builder.key;
    headers = builder.headers == null ? Map.of() : Map.copyOf(builder.headers);
    delay = builder.delay;
    dedupId = builder.dedupId;
  }

  /** These bytes, with no options. */
  public static Outgoing of(byte[] payload) {
    return builder(payload).build();
  }

  /** This text as UTF-8, with no options. */
  public static Outgoing of(String payload) {
    return builder(payload).build();
  }

  /** Starts a message of these bytes. */
  public static Builder builder(byte[] payload) {
    return new Builder(Objects.requireNonNull(payload, "payload"), null);
  }

  /** Starts a message of this text as UTF-8. */
  public static Builder builder(String payload) {
    return new Builder(null, Objects.requireNonNull(payload, "payload"));
  }

  static void writeAll(Collection<Outgoing> items, Request request) {
    Outgoing[] all = items.toArray(new Outgoing[0]);
    long size = Integer.BYTES;
    for (Outgoing item : all) {
      Objects.requireNonNull(item, "item");
      size += FIXED_SIZE + (item.text == null ? item.bytes.length : item.text.length());
    }
    request.reserve(size).size(all.length);
    for (Outgoing item : all) {
      item.writeTo(request);
    }
  }

  private void writeTo(Request request) {
    request.duration(delay).optionalText("key", key).optionalText("dedupId", dedupId);
    int start = request.startBlob();
    headers.forEach((name, value) -> request.text("a header", name).text("a header", value));
    request.endBlob(start);
    request.blob(text == null ? bytes : Utf8.encode("the payload", text));
  }

  /** Builds an {@link Outgoing}. */
  public static final class Builder {
    private final byte[] bytes;
    private final String text;
    private String key;
    private Map<String, String> headers;
    private Duration delay = Duration.ZERO;
    private String dedupId;

    private Builder(byte[] bytes, String text) {
      this.bytes = bytes;
      this.text = text;
    }

    /** Messages with one key reach an ordered subscription one at a time. */
    public Builder key(String key) {
      this.key = Objects.requireNonNull(key, "key");
      return this;
    }

    /** Adds or replaces one header. */
    public Builder header(String name, String value) {
      if (headers == null) {
        headers = new HashMap<>();
      }
      headers.put(Objects.requireNonNull(name, "name"), Objects.requireNonNull(value, "value"));
      return this;
    }

    /** Adds or replaces these headers. */
    public Builder headers(Map<String, String> more) {
      more.forEach(this::header);
      return this;
    }

    /** How long until it can be leased. */
    public Builder delay(Duration delay) {
      this.delay = Objects.requireNonNull(delay, "delay");
      return this;
    }

    /** Repeating this id within the topic's window stores nothing. */
    public Builder dedupId(String dedupId) {
      this.dedupId = Objects.requireNonNull(dedupId, "dedupId");
      return this;
    }

    /** The message. */
    public Outgoing build() {
      return new Outgoing(this);
    }
  }
}
