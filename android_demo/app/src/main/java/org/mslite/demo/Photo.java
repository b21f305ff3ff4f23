package org.mslite.demo;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.mslite.DType;
import org.mslite.Model;
import org.mslite.Tensor;

/** A picture's pixels. The model itself resizes and normalizes them. */
final class Photo {
  final int width;
  final int height;
  final byte[] rgb;

  Photo(int width, int height, byte[] rgb) {
    this.width = width;
    this.height = height;
    this.rgb = rgb;
  }

  static Photo fromArgb(int width, int height, int[] pixels) {
    ByteBuffer rgb = ByteBuffer.allocate(3 * pixels.length);
    for (int pixel : pixels) {
      rgb.put((byte) (pixel >> 16)).put((byte) (pixel >> 8)).put((byte) pixel);
    }
    return new Photo(width, height, rgb.array());
  }

  /** A model that expects BGR would take the same shape, and answer wrongly. */
  static void requireRgb(Model model) {
    byte[] settings = model.attachment("processing");
    if (settings == null) return;
    if (new String(settings, StandardCharsets.UTF_8).contains("\"source\": \"bgr\"")) {
      throw new IllegalArgumentException("The app passes RGB. Leave `source` out of [image].");
    }
  }

  Tensor tensor() {
    return Tensor.wrap(DType.UINT8, ByteBuffer.wrap(rgb), height, width, 3);
  }
}
