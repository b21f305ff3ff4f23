package org.mslite;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Runs a model. Threads that share an interpreter take turns; with one each, they run at once. */
public final class Interpreter implements AutoCloseable {
  private final Model model;
  private final ByteBuffer stop = Native.allocate(1);
  private final List<Port> inputs;
  private final List<Port> outputs;
  private final int stateCount;
  private long handle;
  private volatile boolean isClosed;
  @KeepsAlive private Tensor[] running;

  public Interpreter(Model model) {
    this(model, new Options());
  }

  public Interpreter(Model model, Options options) {
    this.model = model;
    long shared = model.retain();
    try {
      handle =
          Native.openInterpreter(shared, options.graph, options.threads, options.memoryLimit, stop);
    } finally {
      if (handle == 0) model.release();
    }
    inputs = ports(Native.INPUTS);
    outputs = ports(Native.OUTPUTS);
    stateCount = ports(Native.STATES).size();
  }

  public List<Port> inputs() {
    return inputs;
  }

  public List<Port> outputs() {
    return outputs;
  }

  /** Takes inputs in the model's order, reads them in place, and gives new tensors. */
  public Tensor[] run(Tensor... inputs) {
    Tensor[] results = new Tensor[outputs.size()];
    run(inputs, results);
    return results;
  }

  /** The same by name. */
  public Map<String, Tensor> run(Map<String, Tensor> named) {
    Tensor[] ordered = new Tensor[inputs.size()];
    boolean fits = named.size() == ordered.length;
    for (int i = 0; i < ordered.length; i++) {
      fits &= (ordered[i] = named.get(inputs.get(i).name())) != null;
    }
    if (!fits) {
      throw MsliteException.badInput("the model takes " + inputs + ", not " + named.keySet());
    }
    Map<String, Tensor> results = new LinkedHashMap<>();
    Tensor[] found = run(ordered);
    for (int i = 0; i < found.length; i++) results.put(outputs.get(i).name(), found[i]);
    return results;
  }

  /**
   * The same for a loop that should allocate no buffers. It overwrites each tensor in {@code
   * results} that has the output's type and shape, and replaces the others, and nulls.
   */
  public synchronized void run(Tensor[] inputs, Tensor[] results) {
    stop.put(0, (byte) 0);
    requireOpen();
    running = inputs.clone();
    try {
      long[] found = new long[results.length * Native.TENSOR_WORDS];
      Native.run(handle, Tensor.describe(running), found);
      for (int i = 0; i < results.length; i++) {
        // An output can be a view of an input, which the caller may have passed as a result too.
        Tensor reused = results[i] == null || results[i].overlaps(found) ? null : results[i];
        results[i] = Tensor.copyAt(found, i * Native.TENSOR_WORDS, reused);
      }
    } finally {
      running = null;
    }
  }

  /** Makes a streaming model start again. */
  public synchronized void resetState() {
    requireOpen();
    for (int i = 0; i < stateCount; i++) Native.resetState(handle, i);
  }

  /** From another thread, makes the run that is in progress throw. Later runs are not affected. */
  public void cancel() {
    stop.put(0, (byte) 1);
  }

  /** Cancels a run that is in progress, and waits for it. */
  @Override
  public void close() {
    isClosed = true;
    cancel();
    synchronized (this) {
      if (handle == 0) return;
      Native.closeInterpreter(handle);
      handle = 0;
      model.release();
    }
  }

  private void requireOpen() {
    if (isClosed) throw new IllegalStateException("the interpreter is closed");
  }

  private List<Port> ports(int list) {
    List<Port> ports = new ArrayList<>();
    long[] words = new long[Native.TENSOR_WORDS];
    while (Native.port(handle, list, ports.size(), words)) ports.add(new Port(words));
    return Collections.unmodifiableList(ports);
  }
}
