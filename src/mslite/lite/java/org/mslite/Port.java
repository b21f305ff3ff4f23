package org.mslite;

import java.util.Arrays;

/** An input or an output of a model. */
public final class Port {
  private final String name;
  private final DType dtype;
  private final long[] shape;

  Port(long[] words) {
    name = Native.decode(Native.text(words[0]));
    dtype = DType.withCode(words[1]);
    shape = Tensor.shapeAt(words, 0);
  }

  public String name() {
    return name;
  }

  public DType dtype() {
    return dtype;
  }

  /** A size of -1 is dynamic. */
  public long[] shape() {
    return shape.clone();
  }

  @Override
  public String toString() {
    return name + " " + dtype + Arrays.toString(shape);
  }
}
