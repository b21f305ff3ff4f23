package org.mslite.demo;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;
import org.mslite.Model;
import org.mslite.Options;
import org.mslite.Trainer;
import org.mslite.Training;
import org.mslite.federated.Client;

/** What the app does, in plain Java and for one thread. Each action gives the text to show. */
final class Demo implements AutoCloseable {
  private static final int LARGEST_KEY_BYTES = 1 << 16;

  private final Options options =
      new Options().threads(Math.min(4, Runtime.getRuntime().availableProcessors()));
  private final Model shipped;
  private final ByteBuffer golden;
  private final List<String> labels;
  private final Album album;
  private final File tuned;
  private Model current;

  /**
   * It owns {@code shipped}. {@code golden} is a replay set, or null for the model's own. What was
   * learned before {@code installedMillis} belongs to an older model; the photos stay.
   */
  Demo(Model shipped, ByteBuffer golden, File folder, long installedMillis) {
    this.shipped = current = shipped;
    this.golden = golden;
    labels = shipped.labels();
    album = new Album(new File(folder, "album"));
    tuned = new File(folder, "tuned.msl");
    if (tuned.exists() && tuned.lastModified() >= installedMillis) useTuned();
  }

  /** Throws, with the remedy, if the model cannot learn. */
  List<String> teachableLabels() {
    new Trainer(current).close();
    Photo.requireRgb(current);
    if (!labels.isEmpty()) return labels;
    throw new IllegalStateException("The model names no classes. Convert it with --labels.");
  }

  String classify(Photo photo) {
    return Classifier.describe(current, options, photo);
  }

  /** The golden answers are the shipped model's, so only that can show a fault of this phone. */
  String check() {
    current.selfCheck(options);
    Object replay = golden == null ? shipped.replay(options) : shipped.replay(golden, options);
    return "Self-check: Passed, with the " + current.isa() + " kernels\nReplay: " + replay;
  }

  void remember(int classIndex, Photo photo) throws IOException {
    album.add(labels.get(classIndex), photo);
  }

  String teach() throws IOException {
    if (album.classesWithHeldOut(labels) < 2) { // With one class, always answering that would pass.
      return "Kept the photos. To learn, it needs at least two each of two classes.";
    }
    try (Trainer trainer = new Trainer(current, options)) {
      album.feed(trainer, labels, false);
      trainer.fit(0, trainer.sampleCount(), new Training());
      return adopt(trainer);
    }
  }

  /** Trains on the album until a server's rounds are over, or the thread is interrupted. */
  String join(InputStream keyFile, Consumer<String> progress) throws IOException {
    Client client = new Client(start(keyFile));
    if (album.classesWithHeldOut(labels) == 0) return "First teach it two photos of a class.";
    try (Trainer trainer = new Trainer(current, options)) {
      album.feed(trainer, labels, false);
      int rounds = client.join(trainer, progress);
      return "Trained in " + rounds + " of the rounds.\n" + adopt(trainer);
    }
  }

  /** The user may have picked a video. */
  private static String start(InputStream file) throws IOException {
    byte[] bytes = new byte[LARGEST_KEY_BYTES];
    int size = 0;
    for (int more; (more = file.read(bytes, size, bytes.length - size)) > 0; ) size += more;
    return new String(bytes, 0, size, StandardCharsets.UTF_8);
  }

  /** Keeps the trainer's weights only if they are no worse than the current model's. */
  private String adopt(Trainer trainer) throws IOException {
    int taught = trainer.sampleCount();
    album.feed(trainer, labels, true);
    int heldOut = trainer.sampleCount() - taught;
    Trainer.Verdict verdict = trainer.accept(taught, heldOut, golden);
    if (!verdict.accepted) return "The old model stays: " + verdict.reason;
    trainer.save(tuned.getPath());
    useTuned();
    return String.format(
        Locale.ROOT,
        "The new model is in use. Right on %d held-out photos: %.0f%% before, %.0f%% now.",
        heldOut,
        100 * verdict.before.accuracy,
        100 * verdict.after.accuracy);
  }

  private void useTuned() {
    Model next = Model.open(tuned.getPath());
    if (current != shipped) current.close();
    current = next;
  }

  @Override
  public void close() {
    current.close();
    shipped.close();
  }
}
