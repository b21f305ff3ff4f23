// mslite for browsers and Node. mslite.d.ts describes it.
import { MsliteError, Runtime, STRUCT_BYTES } from "./runtime.js";
import { readTensor, readType, TENSOR_BYTES, tensorFor, writeTensor } from "./tensors.js";

export { MsliteError };

const quoted = (names) => names.map((name) => `'${name}'`).join(", ") || "none";
const cText = (text) => new TextEncoder().encode(`${text}\0`);

async function bytesOf(source) {
  if (ArrayBuffer.isView(source)) {
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  }
  if (source?.byteLength !== undefined) return new Uint8Array(source);
  const isPlace = typeof source === "string" || source instanceof URL;
  if (!isPlace && !source?.arrayBuffer) {
    throw new MsliteError("bad-input", "a file must be a URL, a Response, a Blob or bytes");
  }
  try {
    if (isPlace && !globalThis.location && !/^(https?|blob|data):/i.test(source)) {
      const files = "node:fs/promises"; // In a variable, so that bundlers leave it alone.
      const { readFile } = await import(/* webpackIgnore: true */ /* @vite-ignore */ files);
      return await readFile(/^file:/i.test(source) ? new URL(source) : source);
    }
    const response = isPlace ? await fetch(source) : source;
    if (response.ok === false) throw new Error(`the server answered ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (cause) {
    const name = isPlace ? source : (source.url ?? source.name);
    throw new MsliteError("bad-file", `cannot read '${name}': ${cause.message}`, { cause });
  }
}

async function compile(source) {
  if (source instanceof WebAssembly.Module) return source;
  const bytes = await bytesOf(source);
  return WebAssembly.compile(bytes).catch((cause) => {
    const problem = "mslite.wasm is damaged, or this engine lacks WebAssembly SIMD";
    throw new MsliteError("unsupported", `${problem}: ${cause.message}`, { cause });
  });
}

let ownModule;

// Once for all interpreters, unless it fails.
function compileOwn() {
  return (ownModule ??= compile(new URL("mslite.wasm", import.meta.url)).catch((error) => {
    ownModule = undefined;
    throw error;
  }));
}

// Each has an instance to itself. A WebAssembly memory never shrinks, so only then does closing
// give it back, and one model's failure cannot touch another.
export class Interpreter {
  #runtime;
  #options;
  #model;
  #handle;
  #states;
  #imageSource;

  static async load(model, options = {}) {
    const { graph, memoryLimit, wasm, ...others } = options;
    if (Object.keys(others).length) {
      throw new MsliteError("bad-input", `there is no option ${quoted(Object.keys(others))}`);
    }
    if (memoryLimit !== undefined && !(Number.isSafeInteger(memoryLimit) && memoryLimit > 0)) {
      throw new MsliteError("bad-input", "memoryLimit must be a positive whole number");
    }
    const [bytes, module] = await Promise.all([
      bytesOf(model),
      wasm ? compile(wasm) : compileOwn(),
    ]);
    return new Interpreter(await Runtime.start(module), bytes, graph, memoryLimit);
  }

  constructor(runtime, bytes, graph, memoryLimit = 0) {
    if (!(runtime instanceof Runtime)) {
      throw new MsliteError(
        "bad-input",
        "make an interpreter with `await Interpreter.load(model)`",
      );
    }
    this.#runtime = runtime;
    this.#options = runtime.allocate(STRUCT_BYTES);
    const graphName = graph === undefined ? 0 : runtime.allocate(cText(graph));
    runtime.view(this.#options).setUint32(0, graphName, true);
    runtime.view(this.#options).setBigUint64(8, BigInt(memoryLimit), true);
    this.#model = this.#opened("msl_model_from_memory", runtime.allocate(bytes), bytes.length);
    this.#handle = this.#opened("msl_interpreter_open", this.#model, this.#options);
    this.inputs = this.#ports("msl_input");
    this.outputs = this.#ports("msl_output");
    this.#states = this.#ports("msl_state");
    this.labels = Object.freeze(this.#attachedText("labels").split("\0").slice(0, -1));
    this.#imageSource = JSON.parse(this.#attachedText("processing") || "{}").image?.source;
  }

  run(inputs) {
    const runtime = this.#runtime;
    const tensors = this.#tensors("input", this.inputs, inputs);
    const missing = this.inputs.filter((_, i) => !tensors[i]).map((port) => port.name);
    if (missing.length) throw new MsliteError("bad-input", `input ${quoted(missing)} is missing`);
    return runtime.scoped(() => {
      const [given, made] = [tensors, this.outputs].map((x) => x.length);
      const first = runtime.temporary((given + made) * TENSOR_BYTES);
      const place = (index) => first + index * TENSOR_BYTES;
      tensors.forEach((tensor, i) => writeTensor(runtime, place(i), tensor));
      runtime.checked("msl_run", this.#handle, first, given, place(given), made);
      const entry = ({ name }, i) => [name, readTensor(runtime, place(given + i))];
      return Object.fromEntries(this.outputs.map(entry));
    });
  }

  get state() {
    const runtime = this.#runtime;
    return runtime.scoped(() => {
      const place = runtime.temporary(TENSOR_BYTES);
      const started = this.#states.flatMap(({ name }, i) => {
        runtime.call("msl_get_state", this.#handle, i, place);
        return runtime.word(place) ? [[name, readTensor(runtime, place)]] : [];
      });
      return Object.fromEntries(started);
    });
  }

  reset(state = {}) {
    const runtime = this.#runtime;
    const tensors = this.#tensors("state", this.#states, state);
    runtime.scoped(() => {
      const place = runtime.temporary(TENSOR_BYTES);
      tensors.forEach((tensor, i) => {
        if (tensor) writeTensor(runtime, place, tensor);
        runtime.checked("msl_set_state", this.#handle, i, tensor ? place : 0);
      });
    });
  }

  attachment(name) {
    const runtime = this.#runtime;
    return runtime.scoped(() => {
      const [size, text] = [4, cText(name)].map((x) => runtime.temporary(x));
      const address = runtime.call("msl_attachment", this.#model, text, size);
      return address ? runtime.bytes(address, runtime.word(size)).slice() : undefined;
    });
  }

  selfCheck() {
    this.#runtime.scoped(() => this.#runtime.checked("msl_self_check", this.#model, this.#options));
  }

  async replay(set) {
    const runtime = this.#runtime;
    const bytes = set === undefined ? null : await bytesOf(set);
    return runtime.scoped(() => {
      const result = runtime.temporary(STRUCT_BYTES);
      const operands = bytes ? [runtime.temporary(bytes), bytes.length, result] : [result];
      const check = bytes ? "msl_replay_memory" : "msl_replay_embedded";
      let message = "";
      try {
        runtime.checked(check, this.#model, this.#options, ...operands);
      } catch (error) {
        if (error.status !== "check-failed") throw error;
        message = error.message;
      }
      const all = runtime.view(result + 128);
      const [samples, beyond, changed] = [0, 8, 16].map((at) => Number(all.getBigInt64(at, true)));
      const maxError = all.getFloat64(24, true);
      return { passed: !message, message, samples, beyond, changed, maxError };
    });
  }

  close() {
    this.#runtime.close("the interpreter is closed");
  }

  #opened(name, ...operands) {
    return this.#runtime.scoped(() => {
      const result = this.#runtime.temporary(4);
      this.#runtime.checked(name, ...operands, result);
      return this.#runtime.word(result);
    });
  }

  #ports(getter) {
    const runtime = this.#runtime;
    const ports = [];
    for (let port; (port = runtime.call(getter, this.#handle, ports.length));) {
      const { dtype, shape } = readType(runtime, port);
      const name = runtime.text(runtime.word(port));
      ports.push(Object.freeze({ name, dtype, shape: Object.freeze(shape) }));
    }
    return Object.freeze(ports);
  }

  #attachedText(name) {
    return new TextDecoder().decode(this.attachment(name));
  }

  // One for each port, or undefined where it is not given.
  #tensors(role, ports, given) {
    const names = ports.map((port) => port.name);
    if (Object.prototype.toString.call(given) !== "[object Object]") {
      throw new MsliteError("bad-input", `pass an object, with keys among ${quoted(names)}`);
    }
    const unknown = Object.keys(given).filter((name) => !names.includes(name));
    if (unknown.length) {
      const message = `the model has no ${role} ${quoted(unknown)}; it has ${quoted(names)}`;
      throw new MsliteError("bad-input", message);
    }
    const tensor = (port) => tensorFor(port, given[port.name], this.#imageSource);
    return ports.map((port) => (Object.hasOwn(given, port.name) ? tensor(port) : undefined));
  }
}

if (Symbol.dispose) Interpreter.prototype[Symbol.dispose] = Interpreter.prototype.close;
