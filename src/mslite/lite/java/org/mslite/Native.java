package org.mslite;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/**
 * The functions of the C files beside these sources. They trust their arguments, which the other
 * classes check.
 *
 * <p>Texts cross as bytes, because JNI's own strings are not UTF-8 beyond the basic plane.
 */
final class Native {
  static final int MAX_RANK = 8;
  /** A tensor or a port crosses as an address, a type, a rank and the sizes. */
  static final int TENSOR_WORDS = 3 + MAX_RANK;
  /** The lists of {@link #port}. */
  static final int INPUTS = 0, OUTPUTS = 1, STATES = 2;

  static {
    System.loadLibrary("mslite_jni");
  }

  private Native() {}

  /** For C, with a zero at its end. */
  static byte[] encode(String text) {
    if (text.indexOf(0) >= 0) {
      throw MsliteException.badInput("'" + text.replace("\0", "\\0") + "' holds a NUL character");
    }
    return (text + '\0').getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  /** The remaining bytes where C can read them: in place if possible, or else copied. */
  static ByteBuffer aligned(ByteBuffer bytes, int alignment) {
    ByteBuffer rest = bytes.slice().order(ByteOrder.nativeOrder());
    return rest.isDirect() && address(rest) % alignment == 0 ? rest : copyOf(rest);
  }

  static ByteBuffer copyOf(ByteBuffer bytes) {
    ByteBuffer copy = allocate(bytes.remaining());
    copy.duplicate().put(bytes.duplicate());
    return copy;
  }

  /** Zeros, aligned to 8, which no virtual machine promises. */
  static ByteBuffer allocate(long bytes) {
    if (bytes > Integer.MAX_VALUE - 16) {
      throw new MsliteException(
          MsliteException.Status.UNSUPPORTED, bytes + " bytes are more than a Java buffer holds");
    }
    ByteBuffer block = ByteBuffer.allocateDirect((int) bytes + 8);
    int start = (int) (-address(block) & 7);
    block.position(start).limit(start + (int) bytes);
    return block.slice().order(ByteOrder.nativeOrder());
  }

  static native long address(ByteBuffer direct);

  /** Fills the buffer from the address. */
  static native void read(long address, ByteBuffer direct);

  /** The bytes of a C string. */
  static native byte[] text(long address);

  static native long openPath(byte[] path);

  static native long openBuffer(ByteBuffer direct);

  static native long openDescriptor(int descriptor, long offset, long size);

  static native void useFloat16(long model);

  static native void closeModel(long model);

  static native long isa(long model);

  /** A copy, or null. */
  static native byte[] attachment(long model, byte[] name);

  static native void selfCheck(long model, byte[] graph, int threads, long memoryLimit);

  /**
   * Checks the set at the path, or else in the buffer, or else in the model. Fills in four numbers
   * for each tag and for all, and the first failure. Returns why it failed, or null.
   */
  static native byte[] replay(
      long model,
      byte[] graph,
      int threads,
      long memoryLimit,
      byte[] path,
      ByteBuffer direct,
      double[] counts);

  static native long openInterpreter(
      long model, byte[] graph, int threads, long memoryLimit, ByteBuffer stop);

  static native void closeInterpreter(long interpreter);

  /** The address is that of the name. Returns false past the last. */
  static native boolean port(long interpreter, int list, int index, long[] words);

  static native void run(long interpreter, long[] inputs, long[] outputs);

  static native void resetState(long interpreter, int index);

  static native long openTrainer(long model, int threads, long memoryLimit, ByteBuffer stop);

  static native void closeTrainer(long trainer);

  static native void add(long trainer, long[] inputsAndLabel);

  static native int sampleCount(long trainer);

  static native void forget(long trainer, int kept);

  static native double step(long trainer, int[] samples, double[] how);

  static native double fit(long trainer, int first, int count, double[] how);

  static native void evaluate(long trainer, int first, int count, double[] score);

  /** Returns why the weights are refused, or null. */
  static native byte[] accept(long trainer, int first, int count, ByteBuffer set, double[] scores);

  /** Returns the name, or null past the last. */
  static native byte[] weight(long trainer, int index, long[] words);

  static native void setWeight(long trainer, int index, ByteBuffer direct);

  static native void reset(long trainer);

  static native long toModel(long trainer);

  static native void save(long trainer, byte[] path);
}
