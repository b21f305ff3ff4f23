package org.mslite;

/** A failure of the runtime, or a wrong argument to it. The message says what to do. */
public final class MsliteException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The failures of {@code msl_status} in mslite.h, in its order. */
  public enum Status {
    BAD_FILE,
    UNSUPPORTED,
    BAD_INPUT,
    OUT_OF_MEMORY,
    CANCELLED,
    CHECK_FAILED,
    NO_CHECK,
    BACKEND_ERROR,
  }

  private final Status status;

  MsliteException(Status status, String message) {
    super(message);
    this.status = status;
  }

  /** The native code calls this one. */
  MsliteException(int status, byte[] message) {
    this(Status.values()[status - 1], Native.decode(message));
  }

  static MsliteException badInput(String message) {
    return new MsliteException(Status.BAD_INPUT, message);
  }

  public Status status() {
    return status;
  }
}
