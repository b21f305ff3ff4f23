package org.mslite.demo;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import org.mslite.Trainer;

/** The user's labelled photos, in the app's own folder. */
final class Album {
  /** Of a class's photos, the second and then every fourth only judge, and never teach. */
  private static final int HELD_OUT_EVERY = 4;

  private final File folder;

  Album(File folder) {
    this.folder = folder;
  }

  /** A photo that is there already is left out, or it could both teach and judge. */
  void add(String label, Photo photo) throws IOException {
    int place = 0;
    for (; file(label, place).exists(); place++) {
      if (Arrays.equals(read(file(label, place)).rgb, photo.rgb)) return;
    }
    File part = new File(folder, "part");
    folder.mkdirs();
    try (DataOutputStream stream = new DataOutputStream(new FileOutputStream(part))) {
      stream.writeInt(photo.width);
      stream.writeInt(photo.height);
      stream.write(photo.rgb);
    }
    if (!part.renameTo(file(label, place))) throw new IOException("cannot store the photo");
  }

  long classesWithHeldOut(List<String> labels) {
    return labels.stream().distinct().filter(label -> file(label, 1).exists()).count();
  }

  /** Adds either the held-out photos or the others. */
  void feed(Trainer trainer, List<String> labels, boolean heldOut) throws IOException {
    for (int index = 0; index < labels.size(); index++) {
      String label = labels.get(index);
      if (labels.indexOf(label) != index) continue; // Two classes can share a name.
      for (int place = 0; file(label, place).exists(); place++) {
        if ((place % HELD_OUT_EVERY == 1) != heldOut) continue;
        trainer.add(index, read(file(label, place)).tensor());
      }
    }
  }

  private File file(String label, int place) {
    UUID safeName = UUID.nameUUIDFromBytes(label.getBytes(StandardCharsets.UTF_8));
    return new File(folder, safeName + "-" + place);
  }

  private static Photo read(File file) throws IOException {
    try (DataInputStream stream = new DataInputStream(new FileInputStream(file))) {
      byte[] rgb = new byte[(int) file.length() - 8];
      Photo photo = new Photo(stream.readInt(), stream.readInt(), rgb);
      stream.readFully(rgb);
      return photo;
    }
  }
}
