package io.ackline;

import java.util.Collection;
import java.util.List;
import java.util.Map;

/**
 * For {@link Client#browse(String, BrowseOptions) Client.browse}. A message must match every filter
 * that is set.
 */
public final class BrowseOptions extends Options {
  private BrowseOptions(Builder builder) {
    super(builder);
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link BrowseOptions}. */
  public static final class Builder extends Draft<Builder> {
    private final Fields matching = new Fields();
    private final HeaderPatterns filter = new HeaderPatterns();

    private Builder() {}

    /** Where to begin. {@link Position#EARLIEST} by default. */
    public Builder start(Position start) {
      return set("start", start.json);
    }

    /** Goes on from the {@link Page#next} of an earlier page. */
    public Builder start(String next) {
      return set("start", Map.of("next", next));
    }

    /** The most messages on the page. 100 by default. */
    public Builder limit(int limit) {
      return set("limit", limit);
    }

    /** Whether to read backwards: from the end, unless the start is an offset or a time. */
    public Builder newestFirst(boolean newestFirst) {
      return set("newest_first", newestFirst);
    }

    /** Only messages with exactly this key. */
    public Builder key(String key) {
      return match("key", key);
    }

    /** Only this tenant's messages. Empty text finds those that have none. */
    public Builder tenant(String tenant) {
      return match("tenant", tenant);
    }

    /** Only messages whose header matches one of the patterns, as in a subscription's filter. */
    public Builder where(String header, String... patterns) {
      return where(Map.of(header, List.of(patterns)));
    }

    /** Like {@link #where(String, String...)}, for each of these headers. */
    public Builder where(Map<String, ? extends Collection<String>> patterns) {
      return match("where", filter.with(patterns));
    }

    /** Only messages whose payload holds this text. Case matters. */
    public Builder contains(String text) {
      return match("contains", text);
    }

    /** The options. */
    public BrowseOptions build() {
      return new BrowseOptions(this);
    }

    private Builder match(String name, Object value) {
      return set("matching", matching.set(name, value).toMap());
    }
  }
}
