package org.mslite;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Trains a model that was converted with {@code --trainable}. The model itself never changes.
 * Samples are numbered from 0 as they are added, and a range of them is its first and its count.
 */
public final class Trainer extends Session {
  /** How some weights do on some samples. */
  public static final class Score {
    /** The mean over the samples. */
    public final double loss;
    /** In 0..1, or -1 if the labels are no classes. */
    public final double accuracy;

    private Score(double[] numbers, int at) {
      loss = numbers[at];
      accuracy = numbers[at + 1];
    }
  }

  /** Whether the current weights may replace the model's own. */
  public static final class Verdict {
    public final boolean accepted;
    /** Why not, or null. */
    public final String reason;

    public final Score before;
    public final Score after;

    private Verdict(byte[] refusal, double[] scores) {
      accepted = refusal == null;
      reason = accepted ? null : Native.decode(refusal);
      before = new Score(scores, 0);
      after = new Score(scores, 2);
    }
  }

  private final List<String> labels;

  public Trainer(Model model) {
    this(model, new Options());
  }

  /** The options' graph is ignored. */
  public Trainer(Model model, Options options) {
    super(model, options);
    labels = model.labels();
  }

  /** The names of the model's classes, if it was converted with them. */
  public List<String> labels() {
    return labels;
  }

  /** Keeps what the frozen layers make of one sample, with inputs as for a run. Gives its number. */
  public int add(long classIndex, Tensor... inputs) {
    return add(Tensor.of(new long[] {classIndex}), inputs);
  }

  /** The label is classes as integers, or else the floats that the model should give. */
  public synchronized int add(Tensor label, Tensor... inputs) {
    Tensor[] all = Arrays.copyOf(inputs, inputs.length + 1);
    all[inputs.length] = label;
    try {
      Native.add(begin(), lend(all));
    } finally {
      takeBack();
    }
    return sampleCount() - 1;
  }

  public synchronized int sampleCount() {
    return Native.sampleCount(begin());
  }

  /** Forgets all but the first {@code kept} samples. */
  public synchronized void forget(int kept) {
    if (kept < 0) throw MsliteException.badInput("cannot keep " + kept + " samples");
    Native.forget(begin(), kept);
  }

  /** One step on the samples of these numbers. Gives their mean loss before it. */
  public synchronized double step(Training how, int... samples) {
    return Native.step(begin(), samples, how.fields);
  }

  /** Shuffled epochs, with a rate that rises and then falls to zero. Gives the last one's loss. */
  public synchronized double fit(int first, int count, Training how) {
    return Native.fit(begin(), first, count, how.fields);
  }

  public synchronized Score evaluate(int first, int count) {
    double[] score = new double[2];
    Native.evaluate(begin(), first, count, score);
    return new Score(score, 0);
  }

  /**
   * Refuses weights that do worse than the model's own on these held-out samples, or that change the
   * decision on a high-risk sample of the replay set that the model holds.
   */
  public Verdict accept(int first, int count) {
    return accept(first, count, null);
  }

  /** The same, with the replay set in a buffer's remaining bytes, unless that is null. */
  public synchronized Verdict accept(int first, int count, ByteBuffer replay) {
    double[] scores = new double[4];
    ByteBuffer set = replay == null ? null : Native.aligned(replay, 8);
    return new Verdict(Native.accept(begin(), first, count, set, scores), scores);
  }

  /** Copies of the weights that learn, which are float32, by name and in the model's order. */
  public synchronized Map<String, Tensor> getWeights() {
    Map<String, Tensor> weights = new LinkedHashMap<>();
    long[] words = new long[Native.TENSOR_WORDS];
    byte[] name;
    for (int i = 0; (name = Native.weight(begin(), i, words)) != null; i++) {
      weights.put(Native.decode(name), Tensor.copyAt(words, 0, null));
    }
    return weights;
  }

  /** Replaces some or all of them. If one does not fit, none changes. */
  public synchronized void setWeights(Map<String, Tensor> weights) {
    Map<String, Tensor> all = getWeights();
    for (Map.Entry<String, Tensor> entry : weights.entrySet()) {
      check(entry.getKey(), entry.getValue(), all.put(entry.getKey(), entry.getValue()));
    }
    int index = 0;
    for (Tensor weight : all.values()) Native.setWeight(begin(), index++, weight.buffer());
  }

  /** Starts the optimizer again. The weights and the samples stay. */
  public synchronized void reset() {
    Native.reset(begin());
  }

  /** A model with the current weights, which the caller closes. */
  public synchronized Model toModel() {
    return new Model(Native.toModel(begin()));
  }

  /** Writes that model. Whenever this is interrupted, the path holds a whole one. */
  public synchronized void save(String path) {
    Native.save(begin(), Native.encode(path));
  }

  private static void check(String name, Tensor given, Tensor own) {
    if (own == null) {
      throw MsliteException.badInput("the model has no trainable weight '" + name + "'");
    }
    if (given == null || given.dtype() != own.dtype() || !Arrays.equals(given.shape(), own.shape())) {
      throw MsliteException.badInput("the weight '" + name + "' is " + own + ", not " + given);
    }
    for (float value : given.floats()) {
      if (Float.isNaN(value) || Float.isInfinite(value)) {
        throw MsliteException.badInput("the weight '" + name + "' holds NaN or infinity");
      }
    }
  }

  @Override
  long open(long model, Options options, ByteBuffer stop) {
    try {
      return Native.openTrainer(model, options.threads, options.memoryLimit, stop);
    } catch (UnsatisfiedLinkError cropped) {
      throw new MsliteException(
          MsliteException.Status.UNSUPPORTED,
          "this library cannot train\nTo fix: build it with --for a trainable model too");
    }
  }

  @Override
  void release(long handle) {
    Native.closeTrainer(handle);
  }

  @Override
  String kind() {
    return "trainer";
  }
}
