package org.mslite;

/** How a model runs, as in {@code new Options().threads(2)}. Each method gives a changed copy. */
public final class Options {
  final int threads;
  final byte[] graph;
  final long memoryLimit;

  /** One thread, the first graph, and all memory. */
  public Options() {
    this(1, null, 0);
  }

  private Options(int threads, byte[] graph, long memoryLimit) {
    this.threads = threads;
    this.graph = graph;
    this.memoryLimit = memoryLimit;
  }

  /** The caller's included. */
  public Options threads(int count) {
    return new Options(count, graph, memoryLimit);
  }

  public Options graph(String name) {
    return new Options(threads, Native.encode(name), memoryLimit);
  }

  /** The most native memory for tensors that are not weights. */
  public Options memoryLimit(long bytes) {
    if (bytes <= 0) throw MsliteException.badInput("the memory limit must be positive");
    return new Options(threads, graph, bytes);
  }
}
