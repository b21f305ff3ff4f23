package org.mslite;

/** How a model's answers compare with the golden ones of a replay set. */
public final class ReplayResult {
  /** The kinds of samples, in the order of {@code msl_tag} in mslite.h. */
  public enum Tag {
    TYPICAL,
    BOUNDARY,
    PAST_FAILURE,
    HIGH_RISK,
  }

  /** The figures of some samples. */
  public static final class Counts {
    public final long samples;
    /** How many are further from the golden outputs than their tag allows. */
    public final long beyond;
    /** How many changed their decision, which some may. */
    public final long changed;
    /** Relative to the golden output's largest value. It can be infinite. */
    public final double maxError;

    private Counts(double[] numbers, int row) {
      samples = (long) numbers[4 * row];
      beyond = (long) numbers[4 * row + 1];
      changed = (long) numbers[4 * row + 2];
      maxError = numbers[4 * row + 3];
    }
  }

  static final int NUMBERS = 4 * (Tag.values().length + 1) + 1;

  private final double[] numbers;
  private final String failure;

  ReplayResult(double[] numbers, byte[] failure) {
    this.numbers = numbers;
    this.failure = failure == null ? null : Native.decode(failure);
  }

  public boolean passed() {
    return failure == null;
  }

  public Counts all() {
    return new Counts(numbers, Tag.values().length);
  }

  public Counts tagged(Tag tag) {
    return new Counts(numbers, tag.ordinal());
  }

  /** A sample's place in the set, or -1. */
  public long firstFailed() {
    return (long) numbers[NUMBERS - 1];
  }

  /** The verdict, with the runtime's reason for a failure. */
  @Override
  public String toString() {
    return passed() ? "Passed, on " + all().samples + " samples" : "Failed: " + failure;
  }
}
