package org.mslite.federated;

import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Random;

/** An update as the bytes that mslite/federated/compression.py reads. */
final class Compression {
  private static final int BLOCK = 256;

  private Compression() {}

  static byte[] encode(float[] change, int bits, Random random) throws ProtocolException {
    if (bits == Float.SIZE) {
      ByteBuffer floats = allocate(4 * change.length);
      floats.asFloatBuffer().put(change);
      return floats.array();
    }
    if (bits != 8 && bits != 4 && bits != 2) throw Values.unreadable("bits");
    int scaleBytes = 4 * ((change.length + BLOCK - 1) / BLOCK);
    int perByte = 8 / bits;
    int top = (1 << bits - 1) - 1;
    ByteBuffer scales = allocate(scaleBytes + (change.length + perByte - 1) / perByte);
    byte[] all = scales.array();
    for (int first = 0; first < change.length; first += BLOCK) {
      int end = Math.min(first + BLOCK, change.length);
      float scale = 0;
      for (int i = first; i < end; i++) scale = Math.max(scale, Math.abs(change[i]) / top);
      scales.putFloat(scale);
      for (int i = first; i < end; i++) {
        int level = (int) Math.floor(change[i] / scale + random.nextDouble()); // NaN gives 0.
        int code = Math.max(-top, Math.min(level, top)) + top;
        all[scaleBytes + i / perByte] |= (byte) (code << i % perByte * bits);
      }
    }
    return all;
  }

  private static ByteBuffer allocate(int bytes) {
    return ByteBuffer.allocate(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
