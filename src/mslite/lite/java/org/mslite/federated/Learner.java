package org.mslite.federated;

import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import org.mslite.Tensor;
import org.mslite.Trainer;
import org.mslite.Training;

/** Does with a trainer what the server asks. mslite/federated/protocol.py defines the messages. */
final class Learner {
  private static final double SMALL_LOSS = 0.01;
  private static final double LEAST_RESTRAINT = 0.01;
  private static final double UNTRAINED_LOSS = 1.5;
  private static final double FIRST_PACE = 6;

  private final Trainer trainer;
  private final Map<String, long[]> shapes = new LinkedHashMap<>();
  private final String layout;
  private final double haste;
  private int weightCount;
  int rounds;
  boolean isDone;

  Learner(Trainer trainer) {
    this.trainer = trainer;
    StringBuilder lines = new StringBuilder();
    for (Map.Entry<String, Tensor> weight : trainer.getWeights().entrySet()) {
      long[] shape = weight.getValue().shape();
      shapes.put(weight.getKey(), shape);
      lines.append(weight.getKey()).append(':').append(sizeOf(shape)).append('\n');
      weightCount += sizeOf(shape);
    }
    for (String label : trainer.labels()) lines.append(label).append('\n');
    layout = Bytes.sha256(Bytes.of(lines.toString()));
    // A trained model goes more slowly, as in mslite/federated/learner.py.
    double loss = trainer.evaluate(0, trainer.sampleCount()).loss;
    haste = loss < UNTRAINED_LOSS ? Math.max(loss / UNTRAINED_LOSS, 1 / FIRST_PACE) : 1;
  }

  Values answer(Message message, Consumer<String> log) throws ProtocolException {
    Values asked = message.values;
    if (asked == null || asked.has("stage")) {
      throw new ProtocolException("the Java client cannot join rounds with secure aggregation");
    }
    byte[] weights = asked.bytes("weights");
    if (!asked.text("layout").equals(layout) || weights.length != 4L * weightCount) {
      throw new ProtocolException(
          "this model's trainable weights or classes are not those of the server's\n"
              + "To fix: use a copy of the server's .msl file");
    }
    FloatBuffer start = ByteBuffer.wrap(weights).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer();
    take(start.duplicate());
    isDone = message.isFinish();
    return isDone ? new Values() : train(asked, start, log);
  }

  private void take(FloatBuffer vector) {
    Map<String, Tensor> weights = new LinkedHashMap<>();
    for (Map.Entry<String, long[]> shape : shapes.entrySet()) {
      float[] part = new float[sizeOf(shape.getValue())];
      vector.get(part);
      weights.put(shape.getKey(), Tensor.of(part, shape.getValue()));
    }
    trainer.setWeights(weights);
  }

  private Values train(Values task, FloatBuffer start, Consumer<String> log)
      throws ProtocolException {
    int samples = trainer.sampleCount();
    int seed = (int) task.integer("seed");
    Trainer.Score score = trainer.evaluate(0, samples);
    Training how = new Training().epochs((int) task.integer("epochs")).seed(seed);
    double rate = task.real("learning_rate");
    double pace = task.real("pace") * (rate != 0 ? 1 : haste);
    how = how.pace(pace * restraint(score)).proximal(task.real("proximal"));
    if (rate != 0) how = how.rate(rate);
    trainer.reset();
    trainer.fit(0, samples, how);

    float[] change = new float[weightCount];
    int at = 0;
    for (Tensor weight : trainer.getWeights().values()) {
      for (float value : weight.floats()) change[at++] = value - start.get();
    }
    // Each client must round in a way of its own, for the errors to cancel.
    Random random = new Random((long) seed << 32 ^ Arrays.hashCode(change));
    long round = task.integer("round");
    rounds++;
    log.accept(String.format(Locale.ROOT, "Round %d: loss %.4g before training", round, score.loss));
    return new Values()
        .put("round", round)
        .put("layout", layout)
        .put("change", Compression.encode(change, (int) task.integer("bits"), random))
        .put("samples", samples)
        .put("loss", score.loss)
        .put("accuracy", score.accuracy < 0 ? Double.NaN : score.accuracy);
  }

  /** A classifier that already fits trains gently, as in mslite/federated/learner.py. */
  private static double restraint(Trainer.Score score) {
    if (score.accuracy < 0 || !(score.loss >= 0 && score.loss < SMALL_LOSS)) return 1;
    return Math.max(Math.sqrt(score.loss / SMALL_LOSS), LEAST_RESTRAINT);
  }

  private static int sizeOf(long[] shape) {
    return (int) Arrays.stream(shape).reduce(1, (a, b) -> a * b);
  }
}
