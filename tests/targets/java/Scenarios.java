import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.mslite.*;

/** Uses the Java interface. The first argument names a method, which prints what it finds. */
public final class Scenarios {
  public static void main(String[] words) throws Exception {
    Object rest = Arrays.copyOfRange(words, 1, words.length);
    Scenarios.class.getDeclaredMethod(words[0], String[].class).invoke(null, rest);
  }

  static void print(Object... values) {
    StringBuilder line = new StringBuilder();
    for (Object value : values) line.append(line.length() == 0 ? "" : " ").append(value);
    byte[] bytes = (line + "\n").getBytes(java.nio.charset.StandardCharsets.UTF_8);
    System.out.write(bytes, 0, bytes.length);
  }

  static void attempt(Runnable action) {
    try {
      action.run();
      print("done");
    } catch (MsliteException error) {
      print(error.status() + ":", error.getMessage().split("\n")[0]);
    } catch (IllegalStateException error) {
      print(error.getMessage());
    }
  }

  static ByteBuffer read(String path) throws IOException {
    return ByteBuffer.wrap(Files.readAllBytes(Paths.get(path)));
  }

  static Tensor picture(int height) {
    float[] values = new float[3 * height * 7];
    for (int i = 0; i < values.length; i++) values[i] = i % 11 - 5;
    return Tensor.of(values, 1, 3, height, 7);
  }

  static String scores(Model model) {
    try (Interpreter interpreter = new Interpreter(model)) {
      return Arrays.toString(interpreter.run(picture(9))[0].floats());
    }
  }

  static void replay(String[] paths) throws IOException {
    try (Model model = Model.open(paths[0])) {
      model.selfCheck(new Options().threads(2));
      print(model.replay(paths[1], new Options().threads(2)));
      ReplayResult result = model.replay(read(paths[1]));
      ReplayResult.Counts all = result.all();
      print(result.passed(), all.samples, all.beyond, result.firstFailed(), all.maxError);
      for (ReplayResult.Tag tag : ReplayResult.Tag.values()) print(result.tagged(tag).samples);
      attempt(() -> print(model.replay()));
    }
  }

  static void run(String[] paths) {
    try (Model model = Model.open(paths[0]);
        Interpreter interpreter = new Interpreter(model, new Options().threads(2))) {
      print(interpreter.inputs(), interpreter.outputs(), model.isa());
      Tensor[] results = new Tensor[2];
      interpreter.run(new Tensor[] {picture(5)}, results);
      Tensor first = results[0];
      interpreter.run(new Tensor[] {picture(9)}, results);
      print(results[0] == first, Arrays.toString(first.floats()));
      Tensor best = interpreter.run(Collections.singletonMap("x", picture(9))).get("best");
      print(best, best.longs()[0]);
    }
  }

  static void buffers(String[] paths) throws IOException {
    ByteBuffer heap = read(paths[0]), odd = ByteBuffer.allocateDirect(heap.remaining() + 3), mapped;
    odd.put(new byte[3]).put(heap.duplicate()).position(3);
    try (RandomAccessFile file = new RandomAccessFile(paths[0], "r")) {
      mapped = file.getChannel().map(FileChannel.MapMode.READ_ONLY, 0, file.length());
    }
    Model[] models = {Model.open(heap), Model.open(odd), Model.open(mapped)};
    heap = odd = mapped = null;
    System.gc();
    for (Model model : models) print(scores(model));
  }

  static void descriptor(String[] parts) {
    for (int i = 0; i < parts.length; i += 3) {
      long[] part = Arrays.stream(parts, i, i + 3).mapToLong(Long::parseLong).toArray();
      attempt(
          () -> {
            try (Model model = Model.open((int) part[0], part[1], part[2])) {
              print(scores(model));
            }
          });
    }
  }

  static void float16(String[] paths) {
    try (Model model = Model.open(paths[0])) {
      try (Interpreter interpreter = new Interpreter(model)) {
        attempt(model::useFloat16);
      }
      attempt(model::useFloat16);
      model.selfCheck();
      print(scores(model));
    }
  }

  static void texts(String[] paths) {
    try (Model model = Model.open(paths[0]);
        Interpreter interpreter = new Interpreter(model)) {
      print(model.labels(), interpreter.inputs(), model.attachment("none"));
      attempt(() -> Model.open(paths[0] + "?"));
      attempt(() -> Model.open(paths[0] + "\0"));
      attempt(() -> new Interpreter(model, new Options().graph("\uD83D\uDC08")));
    }
  }

  static void mistakes(String[] paths) {
    try (Model model = Model.open(paths[0]);
        Interpreter interpreter = new Interpreter(model)) {
      attempt(() -> Model.open(ByteBuffer.allocate(0)));
      attempt(() -> model.replay(ByteBuffer.allocate(9)));
      attempt(() -> new Interpreter(model, new Options().threads(-1)));
      attempt(() -> new Interpreter(model, new Options().memoryLimit(64)).run(picture(9)));
      attempt(() -> interpreter.run());
      attempt(() -> interpreter.run((Tensor) null));
      attempt(() -> interpreter.run(Tensor.of(new int[2], 2)));
      attempt(() -> interpreter.run(new Tensor[] {picture(9)}, new Tensor[1]));
      attempt(() -> interpreter.run(Collections.singletonMap("y", picture(9))));
      attempt(() -> Tensor.of(new float[5], 2, 3));
      attempt(() -> Tensor.of(new float[6], -2, -3));
      attempt(() -> Tensor.of(new float[0], 1L << 32, 1L << 32));
      attempt(() -> Tensor.allocate(DType.INT8, 1L << 40));
      attempt(() -> picture(1).longs());
      attempt(() -> interpreter.run(picture(9)));
    }
  }

  static void closing(String[] paths) {
    Model model = Model.open(paths[0]);
    Interpreter interpreter = new Interpreter(model);
    model.close();
    model.close();
    attempt(model::labels);
    attempt(model::isa);
    attempt(model::useFloat16);
    attempt(model::selfCheck);
    attempt(model::replay);
    attempt(() -> new Interpreter(model));
    ByteBuffer kept = interpreter.run(picture(9))[0].buffer();
    interpreter.run(picture(50));
    interpreter.close();
    interpreter.close();
    interpreter.cancel();
    attempt(() -> interpreter.run(picture(9)));
    attempt(interpreter::resetState);
    System.gc();
    float[] values = new float[10];
    kept.asFloatBuffer().get(values);
    print(Arrays.toString(values));
  }

  /** The model loops as often as its input says, which here is for ever. */
  static void stopping(String[] paths) throws Exception {
    Model model = Model.open(paths[0]);
    Interpreter interpreter = new Interpreter(model, new Options().threads(2));
    model.close();
    Runnable endless = () -> attempt(() -> interpreter.run(Tensor.of(new long[] {1L << 60})));
    CompletableFuture<Void> first = CompletableFuture.runAsync(endless);
    while (!first.isDone()) interpreter.cancel();
    print(interpreter.run(Tensor.of(new long[] {3}))[0].floats()[0]);
    Thread second = new Thread(endless);
    second.start();
    while (!Arrays.toString(second.getStackTrace()).contains("Native.run")) Thread.yield();
    interpreter.close();
    second.join();
  }

  /** Whichever comes first, a run gives the right answer or throws. */
  static void racing(String[] paths) throws Exception {
    for (int round = 0; round < 200; round++) {
      Model model = Model.open(paths[0]);
      Interpreter interpreter = new Interpreter(model);
      float[] expected = interpreter.run(picture(9))[0].floats();
      Runnable use =
          () -> {
            try {
              while (Arrays.equals(expected, interpreter.run(picture(9))[0].floats())) {
                new Interpreter(model).close();
                model.selfCheck();
              }
              throw new AssertionError("a wrong answer");
            } catch (IllegalStateException closed) {
              return;
            } catch (MsliteException error) {
              if (error.status() != MsliteException.Status.CANCELLED) throw error;
            }
          };
      CompletableFuture<Void> users =
          CompletableFuture.allOf(CompletableFuture.runAsync(use), CompletableFuture.runAsync(use));
      TimeUnit.MICROSECONDS.sleep(round);
      AutoCloseable[] both = {model, interpreter};
      both[round % 2].close();
      both[1 - round % 2].close();
      users.get();
    }
    print(Files.lines(Paths.get("/proc/self/maps")).anyMatch(line -> line.endsWith(".msl")));
  }

  static Trainer trainerWithSamples(String path) {
    try (Model model = Model.open(path)) {
      Trainer trainer = new Trainer(model);
      for (int height = 4; height < 10; height++) trainer.add(height % 3, picture(height));
      return trainer;
    }
  }

  static void training(String[] paths) {
    try (Trainer trainer = trainerWithSamples(paths[0])) {
      Map<String, Tensor> first = trainer.getWeights();
      print(trainer.step(new Training().rate(0.5), 0, 1, 2));
      trainer.setWeights(first);
      trainer.reset();
      print(trainer.step(new Training().sgd(0.5).proximal(0.25).pace(2), 3, 4));
      trainer.reset();
      print(trainer.fit(0, 6, new Training().epochs(7).batchSize(2).seed(-3)));
      Trainer.Verdict verdict = trainer.accept(0, 6);
      print(verdict.before.loss, verdict.after.loss, trainer.evaluate(2, 3).accuracy);
      print(verdict.accepted, first.keySet());
      trainer.save(paths[1]);
      try (Model tuned = trainer.toModel()) {
        trainer.close();
        print(scores(tuned));
      }
    }
  }

  static void trainingMistakes(String[] paths) throws Exception {
    attempt(() -> trainerWithSamples(paths[1]));
    Trainer trainer = trainerWithSamples(paths[0]);
    double loss = trainer.evaluate(0, 6).loss;
    Map<String, Tensor> zeros = new LinkedHashMap<>();
    trainer.getWeights().forEach((name, x) -> zeros.put(name, Tensor.allocate(x.dtype(), x.shape())));
    String last = zeros.keySet().stream().reduce((a, b) -> b).get();
    zeros.get(last).buffer().putFloat(Float.NaN);
    attempt(() -> trainer.setWeights(zeros));
    attempt(() -> trainer.setWeights(Collections.singletonMap(last, picture(1))));
    attempt(() -> trainer.setWeights(Collections.singletonMap("tail", picture(1))));
    attempt(() -> trainer.add(10, picture(9)));
    attempt(() -> trainer.step(new Training(), 1, -1));
    attempt(() -> trainer.fit(-1, 2, new Training()));
    attempt(() -> new Training().epochs(0));
    attempt(() -> trainer.save(paths[0] + "/none"));
    print(loss == trainer.evaluate(0, 6).loss);
    trainer.fit(0, 6, new Training());
    print(trainer.accept(0, 6, read(paths[2])).reason);
    trainer.forget(2);
    print(trainer.sampleCount());
    Runnable endless = () -> attempt(() -> trainer.fit(0, 2, new Training().epochs(1 << 30)));
    Thread fitting = new Thread(endless);
    fitting.start();
    while (!Arrays.toString(fitting.getStackTrace()).contains("Native.fit")) Thread.yield();
    trainer.close();
    fitting.join();
    attempt(trainer::getWeights);
  }

  /** The model gives the sum of its inputs so far, and its input itself. */
  static void streaming(String[] paths) {
    try (Model model = Model.open(paths[0]);
        Interpreter interpreter = new Interpreter(model)) {
      ByteBuffer shared = ByteBuffer.allocateDirect(4).order(ByteOrder.LITTLE_ENDIAN);
      Tensor[] inputs = {Tensor.wrap(DType.FLOAT32, shared, 1)};
      for (int step = 1; step <= 3; step++) {
        if (step == 3) interpreter.resetState();
        shared.putFloat(0, step);
        Tensor[] results = {inputs[0], null};
        interpreter.run(inputs, results);
        print(results[0].floats()[0], results[1].floats()[0]);
      }
    }
  }
}
