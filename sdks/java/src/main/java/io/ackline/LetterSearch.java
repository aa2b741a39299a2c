package io.ackline;

/**
 * For {@link Client#redriveMatching Client.redriveMatching} and the other calls that choose dead
 * letters. A letter matches if all that is set holds.
 */
public final class LetterSearch extends Options {
  private LetterSearch(Builder builder) {
    super(builder);
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds a {@link LetterSearch}. */
  public static final class Builder extends Draft<Builder> {
    private Builder() {}

    /** Its key is exactly this. */
    public Builder key(String key) {
      return set("key", key);
    }

    /** Its tenant is exactly this. Empty text finds the letters that have none. */
    public Builder tenant(String tenant) {
      return set("tenant", tenant);
    }

    /** Its reason or its payload holds this text. Case matters. */
    public Builder contains(String text) {
      return set("contains", text);
    }

    /** The search. */
    public LetterSearch build() {
      return new LetterSearch(this);
    }
  }
}
