package org.mslite;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Runs a model. Threads that share an interpreter take turns; with one each, they run at once. */
public final class Interpreter extends Session {
  private final List<Port> inputs;
  private final List<Port> outputs;
  private final int stateCount;

  public Interpreter(Model model) {
    this(model, new Options());
  }

  public Interpreter(Model model, Options options) {
    super(model, options);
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
    try {
      long[] found = new long[results.length * Native.TENSOR_WORDS];
      Native.run(begin(), lend(inputs), found);
      for (int i = 0; i < results.length; i++) {
        // An output can be a view of an input, which the caller may have passed as a result too.
        Tensor reused = results[i] == null || results[i].overlaps(found) ? null : results[i];
        results[i] = Tensor.copyAt(found, i * Native.TENSOR_WORDS, reused);
      }
    } finally {
      takeBack();
    }
  }

  /** Makes a streaming model start again. */
  public synchronized void resetState() {
    long handle = begin();
    for (int i = 0; i < stateCount; i++) Native.resetState(handle, i);
  }

  private List<Port> ports(int list) {
    List<Port> ports = new ArrayList<>();
    long[] words = new long[Native.TENSOR_WORDS];
    while (Native.port(begin(), list, ports.size(), words)) ports.add(new Port(words));
    return Collections.unmodifiableList(ports);
  }

  @Override
  long open(long model, Options options, ByteBuffer stop) {
    return Native.openInterpreter(model, options.graph, options.threads, options.memoryLimit, stop);
  }

  @Override
  void release(long handle) {
    Native.closeInterpreter(handle);
  }

  @Override
  String kind() {
    return "interpreter";
  }
}
