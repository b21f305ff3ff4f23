package org.mslite.demo;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import org.mslite.Model;

/**
 * Stands in for the demo's activity: Phone DESCRIPTOR OFFSET SIZE GOLDEN FOLDER INSTALLED ACTION...
 * A photo is a file of two sizes and then ARGB pixels, as big-endian integers.
 */
public final class Phone {
  public static void main(String[] words) throws IOException {
    Model model =
        Model.open(Integer.parseInt(words[0]), Long.parseLong(words[1]), Long.parseLong(words[2]));
    ByteBuffer golden = words[3].isEmpty() ? null : map(words[3]);
    try (Demo demo = new Demo(model, golden, new File(words[4]), Long.parseLong(words[5]))) {
      for (int i = 6; i < words.length; i++) {
        try {
          System.out.print(act(demo, words[i].split(" ", 2)));
        } catch (IOException | RuntimeException error) {
          System.out.print(error.getMessage());
        }
        System.out.print("\f");
      }
    }
  }

  private static String act(Demo demo, String[] action) throws IOException {
    switch (action[0]) {
      case "check":
        return demo.check();
      case "classify":
        return demo.classify(photo(action[1]));
      case "join":
      case "leave": // As soon as it has joined.
        try (InputStream key = new FileInputStream(action[1])) {
          return demo.join(
              key,
              line -> {
                if (action[0].equals("leave")) Thread.currentThread().interrupt();
              });
        } finally {
          Thread.interrupted();
        }
      case "labels":
        return demo.teachableLabels().toString();
      case "teach":
        return demo.teach();
      default:
        demo.remember(Integer.parseInt(action[0]), photo(action[1]));
        return "";
    }
  }

  private static Photo photo(String path) throws IOException {
    ByteBuffer bytes = map(path);
    int width = bytes.getInt(), height = bytes.getInt();
    int[] pixels = new int[width * height];
    bytes.asIntBuffer().get(pixels);
    return Photo.fromArgb(width, height, pixels);
  }

  private static ByteBuffer map(String path) throws IOException {
    try (RandomAccessFile file = new RandomAccessFile(path, "r")) {
      return file.getChannel().map(FileChannel.MapMode.READ_ONLY, 0, file.length());
    }
  }
}
