package org.mslite;

import java.nio.ByteBuffer;

/**
 * The life of a native object that works on a model. Subclasses use it only in synchronized methods,
 * through {@link #begin}.
 */
abstract class Session implements AutoCloseable {
  private final Model model;
  private final ByteBuffer stop = Native.allocate(1);
  private long handle;
  private volatile boolean isClosed;
  @KeepsAlive private Tensor[] lent;

  Session(Model model, Options options) {
    this.model = model;
    long shared = model.retain();
    try {
      handle = open(shared, options, stop);
    } finally {
      if (handle == 0) model.release();
    }
  }

  /** Its work stops once the first byte of {@code stop} is not zero. */
  abstract long open(long model, Options options, ByteBuffer stop);

  abstract void release(long handle);

  abstract String kind();

  /** The handle, for a call that an earlier {@link #cancel} does not affect. */
  final long begin() {
    stop.put(0, (byte) 0);
    if (isClosed) throw new IllegalStateException("the " + kind() + " is closed");
    return handle;
  }

  /** Describes tensors for C, which can read them until {@link #takeBack}. */
  final long[] lend(Tensor[] tensors) {
    lent = tensors.clone();
    return Tensor.describe(lent);
  }

  final void takeBack() {
    lent = null;
  }

  /** From another thread, makes the call that is in progress throw. Later ones are not affected. */
  public void cancel() {
    stop.put(0, (byte) 1);
  }

  /** Cancels a call that is in progress, and waits for it. */
  @Override
  public void close() {
    isClosed = true;
    cancel();
    synchronized (this) {
      if (handle == 0) return;
      release(handle);
      handle = 0;
      model.release();
    }
  }
}
