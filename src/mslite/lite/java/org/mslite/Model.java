package org.mslite;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * A converted model, which any number of threads and interpreters can share. It can be closed before
 * its interpreters: its memory goes with the last of them.
 */
public final class Model implements AutoCloseable {
  private final long handle;
  @KeepsAlive private ByteBuffer[] content;
  private int users = 1;
  private boolean isClosed;

  Model(long handle, ByteBuffer... content) {
    this.handle = handle;
    this.content = content;
  }

  /** Maps a {@code .msl} file. */
  public static Model open(String path) {
    return new Model(Native.openPath(Native.encode(path)));
  }

  /**
   * Opens a buffer's remaining bytes. A direct buffer that is aligned to 8 is read in place, and
   * must not change while the model is in use. Any other is copied.
   */
  public static Model open(ByteBuffer bytes) {
    ByteBuffer content = Native.aligned(bytes, 8);
    return new Model(Native.openBuffer(content), content, bytes);
  }

  /** Maps a part of an open file, such as an APK's asset. The file can be closed at once. */
  public static Model open(int descriptor, long offset, long size) {
    return new Model(Native.openDescriptor(descriptor, offset, size));
  }

  /**
   * Makes convolutions and dense layers multiply in float16, which changes the answers. Nothing may
   * be using the model. On all but Armv8.2 and later it throws UNSUPPORTED, and the model stays as
   * it is. Any other failure closes it.
   */
  public synchronized void useFloat16() {
    long model = handle();
    if (users > 1) throw new IllegalStateException("the model is in use: choose float16 first");
    try {
      Native.useFloat16(model);
    } catch (MsliteException error) {
      if (error.status() != MsliteException.Status.UNSUPPORTED) close();
      throw error;
    }
  }

  /** The instruction set that its kernels use on this processor. */
  public synchronized String isa() {
    return Native.decode(Native.text(Native.isa(handle())));
  }

  /** The names of its classes, if it was converted with them. */
  public List<String> labels() {
    byte[] bytes = attachment("labels");
    if (bytes == null) return Collections.emptyList();
    List<String> ended = Arrays.asList(Native.decode(bytes).split("\0", -1));
    return Collections.unmodifiableList(ended.subList(0, ended.size() - 1));
  }

  /** Bytes that travel with the model, such as "tokenizer", or null if it has none of that name. */
  public synchronized byte[] attachment(String name) {
    return Native.attachment(handle(), Native.encode(name));
  }

  /** Throws unless seeded inputs give what they gave where the model was converted. */
  public void selfCheck() {
    selfCheck(new Options());
  }

  public void selfCheck(Options options) {
    long model = retain();
    try {
      Native.selfCheck(model, options.graph, options.threads, options.memoryLimit);
    } finally {
      release();
    }
  }

  /** Checks the replay set that the model holds. Each check throws only if it has no verdict. */
  public ReplayResult replay() {
    return replay(new Options());
  }

  public ReplayResult replay(Options options) {
    return replay(null, null, options);
  }

  /** Checks a {@code .replay} file. */
  public ReplayResult replay(String path) {
    return replay(path, new Options());
  }

  public ReplayResult replay(String path, Options options) {
    return replay(Native.encode(path), null, options);
  }

  /** Checks the replay set in a buffer's remaining bytes. */
  public ReplayResult replay(ByteBuffer set) {
    return replay(set, new Options());
  }

  public ReplayResult replay(ByteBuffer set, Options options) {
    return replay(null, Native.aligned(set, 8), options);
  }

  private ReplayResult replay(byte[] path, ByteBuffer set, Options options) {
    double[] counts = new double[ReplayResult.NUMBERS];
    long model = retain();
    try {
      return new ReplayResult(
          counts,
          Native.replay(
              model, options.graph, options.threads, options.memoryLimit, path, set, counts));
    } finally {
      release();
    }
  }

  @Override
  public synchronized void close() {
    if (!isClosed) release();
    isClosed = true;
  }

  private long handle() {
    if (isClosed) throw new IllegalStateException("the model is closed");
    return handle;
  }

  /** The handle, which then stays valid until {@link #release}. */
  synchronized long retain() {
    long model = handle();
    users++;
    return model;
  }

  synchronized void release() {
    if (--users > 0) return;
    Native.closeModel(handle);
    content = null;
  }
}
