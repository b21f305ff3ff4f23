package org.mslite;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * A dense, row-major array in a direct buffer. The garbage collector owns that, so a tensor stays
 * valid whatever is closed.
 */
public final class Tensor {
  private final DType dtype;
  private final long[] shape;
  private final ByteBuffer data;

  private Tensor(DType dtype, long[] shape, ByteBuffer data) {
    this.dtype = dtype;
    this.shape = shape;
    this.data = data;
    if (data.capacity() != byteCount(dtype, shape)) {
      throw MsliteException.badInput(
          this + " takes " + byteCount(dtype, shape) + " bytes, not " + data.capacity());
    }
  }

  /** Zeros, to fill through {@link #buffer}. */
  public static Tensor allocate(DType dtype, long... shape) {
    long[] own = shape.clone();
    return new Tensor(dtype, own, Native.allocate(byteCount(dtype, own)));
  }

  /**
   * The remaining bytes of a buffer, which are little-endian. A direct buffer that is aligned to
   * its elements is shared, so a run sees later changes. Any other is copied.
   */
  public static Tensor wrap(DType dtype, ByteBuffer bytes, long... shape) {
    return new Tensor(dtype, shape.clone(), Native.aligned(bytes, dtype.bytes()));
  }

  public static Tensor of(float[] values, long... shape) {
    ByteBuffer data = Native.allocate(4L * values.length);
    data.asFloatBuffer().put(values);
    return new Tensor(DType.FLOAT32, shape.clone(), data);
  }

  public static Tensor of(int[] values, long... shape) {
    ByteBuffer data = Native.allocate(4L * values.length);
    data.asIntBuffer().put(values);
    return new Tensor(DType.INT32, shape.clone(), data);
  }

  public static Tensor of(long[] values, long... shape) {
    ByteBuffer data = Native.allocate(8L * values.length);
    data.asLongBuffer().put(values);
    return new Tensor(DType.INT64, shape.clone(), data);
  }

  public DType dtype() {
    return dtype;
  }

  public long[] shape() {
    return shape.clone();
  }

  /** A view of all its bytes, in the machine's order. */
  public ByteBuffer buffer() {
    return data.duplicate().order(ByteOrder.nativeOrder());
  }

  /** A copy of a float32 tensor's elements. */
  public float[] floats() {
    float[] values = new float[countOf(DType.FLOAT32)];
    data.asFloatBuffer().get(values);
    return values;
  }

  /** A copy of an int32 tensor's elements. */
  public int[] ints() {
    int[] values = new int[countOf(DType.INT32)];
    data.asIntBuffer().get(values);
    return values;
  }

  /** A copy of an int64 tensor's elements. */
  public long[] longs() {
    long[] values = new long[countOf(DType.INT64)];
    data.asLongBuffer().get(values);
    return values;
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(shape);
  }

  private int countOf(DType wanted) {
    if (dtype != wanted) throw MsliteException.badInput("the tensor is " + this + ", not " + wanted);
    return data.capacity() / dtype.bytes();
  }

  private static long byteCount(DType dtype, long[] shape) {
    boolean isValid = shape.length <= Native.MAX_RANK;
    double bytes = dtype.bytes(); // It cannot overflow, and is exact for all that a buffer holds.
    for (long size : shape) {
      isValid &= size >= 0;
      bytes *= size;
    }
    if (isValid) return (long) bytes;
    throw MsliteException.badInput(
        Arrays.toString(shape) + " is no shape: that has at most 8 sizes, and none is negative");
  }

  /** The caller must keep the tensors reachable for as long as C reads them. */
  static long[] describe(Tensor[] tensors) {
    long[] words = new long[tensors.length * Native.TENSOR_WORDS];
    for (int i = 0, at = 0; i < tensors.length; i++, at += Native.TENSOR_WORDS) {
      Tensor tensor = tensors[i];
      if (tensor == null) throw MsliteException.badInput("tensor " + i + " is null");
      words[at] = Native.address(tensor.data);
      words[at + 1] = tensor.dtype.code();
      words[at + 2] = tensor.shape.length;
      System.arraycopy(tensor.shape, 0, words, at + 3, tensor.shape.length);
    }
    return words;
  }

  static long[] shapeAt(long[] words, int at) {
    return Arrays.copyOfRange(words, at + 3, at + 3 + (int) words[at + 2]);
  }

  /** Copies what C describes: into {@code reused} if that fits, or else into a new tensor. */
  static Tensor copyAt(long[] words, int at, Tensor reused) {
    DType dtype = DType.withCode(words[at + 1]);
    long[] shape = shapeAt(words, at);
    boolean fits = reused != null && reused.dtype == dtype && Arrays.equals(reused.shape, shape);
    Tensor tensor = fits && !reused.data.isReadOnly() ? reused : allocate(dtype, shape);
    Native.read(words[at], tensor.data);
    return tensor;
  }

  /** Whether writing to this tensor would change one of those that C describes. */
  boolean overlaps(long[] words) {
    long start = Native.address(data);
    for (int at = 0; at < words.length; at += Native.TENSOR_WORDS) {
      long bytes = byteCount(DType.withCode(words[at + 1]), shapeAt(words, at));
      if (words[at] - start < data.capacity() && start - words[at] < bytes) return true;
    }
    return false;
  }
}
