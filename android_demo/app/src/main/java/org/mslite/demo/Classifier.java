package org.mslite.demo;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.mslite.DType;
import org.mslite.Interpreter;
import org.mslite.Model;
import org.mslite.Options;
import org.mslite.Port;
import org.mslite.Tensor;

/** Names what a photo shows, and times that. */
final class Classifier {
  private static final int SHOWN = 5;
  private static final int RUNS = 5;

  private Classifier() {}

  static String describe(Model model, Options options, Photo photo) {
    try (Interpreter interpreter = new Interpreter(model, options)) {
      requirePhotos(interpreter.inputs());
      Photo.requireRgb(model);
      Tensor[] inputs = {photo.tensor()};
      Tensor[] outputs = interpreter.run(inputs); // It plans, so it is not timed.
      long[] nanoseconds = new long[RUNS];
      for (int run = 0; run < RUNS; run++) {
        long start = System.nanoTime();
        interpreter.run(inputs, outputs);
        nanoseconds[run] = System.nanoTime() - start;
      }
      Arrays.sort(nanoseconds);
      double milliseconds = nanoseconds[RUNS / 2] / 1e6;
      return best(outputs[0].floats(), model.labels())
          + String.format(Locale.ROOT, "%.1f ms with the %s kernels", milliseconds, model.isa());
    }
  }

  private static void requirePhotos(List<Port> inputs) {
    long[] shape = inputs.size() == 1 ? inputs.get(0).shape() : new long[0];
    if (shape.length == 3 && shape[2] == 3 && inputs.get(0).dtype() == DType.UINT8) return;
    throw new IllegalArgumentException(
        "The model takes " + inputs + ", not a photo. Convert it with --preprocess.");
  }

  private static String best(float[] scores, List<String> labels) {
    List<Integer> classes = new ArrayList<>();
    for (int index = 0; index < scores.length; index++) classes.add(index);
    classes.sort((a, b) -> Float.compare(scores[b], scores[a]));
    StringBuilder lines = new StringBuilder();
    for (int index : classes.subList(0, Math.min(SHOWN, scores.length))) {
      String label = index < labels.size() ? labels.get(index) : "class " + index;
      lines.append(String.format(Locale.ROOT, "%.3f  %s\n", scores[index], label));
    }
    return lines.toString();
  }
}
