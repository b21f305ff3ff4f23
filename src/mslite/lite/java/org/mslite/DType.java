package org.mslite;

import java.util.Locale;

/** The types of elements, in the order of {@code msl_dtype} in mslite.h. */
public enum DType {
  FLOAT32(4),
  FLOAT16(2),
  FLOAT64(8),
  BOOL(1),
  INT8(1),
  INT16(2),
  INT32(4),
  INT64(8),
  UINT8(1),
  UINT16(2),
  UINT32(4),
  UINT64(8);

  private final int bytes;

  DType(int bytes) {
    this.bytes = bytes;
  }

  /** The size of one element. */
  public int bytes() {
    return bytes;
  }

  static DType withCode(long code) {
    return values()[(int) code - 1];
  }

  int code() {
    return ordinal() + 1;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
