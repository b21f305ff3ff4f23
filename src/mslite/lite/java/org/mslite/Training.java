package org.mslite;

/** How to learn, as in {@code new Training().epochs(5)}. Each method gives a changed copy. */
public final class Training {
  /** The fields of {@code msl_training} in mslite.h, in its order. */
  private enum Field {
    RATE,
    PACE,
    MOMENTUM,
    PROXIMAL,
    OPTIMIZER,
    BATCH_SIZE,
    EPOCHS,
    SEED,
  }

  final double[] fields;

  /** Adam, with a rate for each tensor, and epochs that suit the number of samples. */
  public Training() {
    this(new double[Field.values().length]);
  }

  private Training(double[] fields) {
    this.fields = fields;
  }

  /** One learning rate for all tensors. */
  public Training rate(double rate) {
    return withPositive(Field.RATE, rate);
  }

  /** A factor on the rate. */
  public Training pace(double factor) {
    return withPositive(Field.PACE, factor);
  }

  /** SGD in place of Adam. */
  public Training sgd(double momentum) {
    return with(Field.OPTIMIZER, 1).with(Field.MOMENTUM, momentum);
  }

  /** FedProx's pull toward the weights at the first step since {@link Trainer#reset}. */
  public Training proximal(double mu) {
    return with(Field.PROXIMAL, mu);
  }

  public Training batchSize(int samples) {
    return withPositive(Field.BATCH_SIZE, samples);
  }

  public Training epochs(int count) {
    return withPositive(Field.EPOCHS, count);
  }

  /** Of the samples' order. */
  public Training seed(int seed) {
    return with(Field.SEED, seed);
  }

  private Training with(Field field, double value) {
    double[] changed = fields.clone();
    changed[field.ordinal()] = value;
    return new Training(changed);
  }

  /** The runtime would take a zero for the default. */
  private Training withPositive(Field field, double value) {
    if (value > 0) return with(field, value);
    throw MsliteException.badInput(field + " must be positive, not " + value);
  }
}
