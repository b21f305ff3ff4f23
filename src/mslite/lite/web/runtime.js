// One instance of mslite.wasm: what it imports, its memory, and its errors.

// By msl_status.
const STATUSES = [
  "ok",
  "bad-file",
  "unsupported",
  "bad-input",
  "out-of-memory",
  "cancelled",
  "check-failed",
  "no-check",
];
// It holds any struct that the runtime is given. See layout.c.
export const STRUCT_BYTES = 1024;

export class MsliteError extends Error {
  name = "MsliteError";

  constructor(status, message, options) {
    super(message, options);
    this.status = status;
  }
}

// No term of this series is negative, so nothing cancels. From 6 on, the result rounds to 1.
function erf(x) {
  if (!(Math.abs(x) < 6)) return Math.sign(x);
  let sum = 1;
  for (let term = 1, odd = 3; term > sum * 1e-17; odd += 2) sum += term *= (2 * x * x) / odd;
  return (
    Math.sign(x) * Math.min(1, (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * Math.abs(x) * sum)
  );
}

const { acos, asin, atan, cos, exp, expm1, log, log1p, sin, tanh } = Math;
const LIBM = {
  ...{ acos, asin, atan, cos, erf, exp, expm1, log, log1p, sin, tanh },
  fmod: (x, y) => x % y,
  // In these cases JavaScript gives NaN.
  pow: (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y),
};

export class Runtime {
  #exports;
  #temporaries = [];
  #unusable = "";

  static async start(module, moreImports = {}) {
    const runtime = new Runtime();
    const timespec_get = (address, base) => {
      const now = performance.timeOrigin + performance.now();
      runtime.view(address).setBigInt64(0, BigInt(Math.floor(now / 1000)), true);
      runtime.view(address).setInt32(8, (now % 1000) * 1e6, true);
      return base;
    };
    const env = { ...LIBM, timespec_get, ...moreImports };
    try {
      runtime.#exports = (await WebAssembly.instantiate(module, { env })).exports;
    } catch (cause) {
      const status = cause instanceof RangeError ? "out-of-memory" : "bad-file";
      throw new MsliteError(status, `cannot start mslite.wasm: ${cause.message}`, { cause });
    }
    return runtime;
  }

  close(reason) {
    this.#unusable ||= reason;
    this.#exports = null;
  }

  get #open() {
    if (this.#unusable) throw new MsliteError("closed", this.#unusable);
    return this.#exports;
  }

  // Addresses pass 2 GB, so results are unsigned.
  call(name, ...operands) {
    const exported = this.#open[name];
    try {
      return exported(...operands) >>> 0;
    } catch (cause) {
      // It stopped half-way, so nothing in its memory can be trusted.
      this.close(`the interpreter was closed by a fault in ${name}: ${cause.message}`);
      throw new MsliteError("closed", this.#unusable, { cause });
    }
  }

  // Calls a function that takes an msl_error last, and gives a status.
  checked(name, ...operands) {
    const error = this.temporary(STRUCT_BYTES);
    const status = this.call(name, ...operands, error);
    if (status) throw new MsliteError(STATUSES[status], this.text(error));
  }

  // When the memory grows, earlier views of it go empty: keep none across a call.
  view(address) {
    return new DataView(this.#open.memory.buffer, address >>> 0);
  }

  bytes(address, size) {
    return new Uint8Array(this.#open.memory.buffer, address >>> 0, size);
  }

  word(address) {
    return this.view(address).getUint32(0, true);
  }

  text(address) {
    const rest = this.bytes(address);
    return new TextDecoder().decode(rest.subarray(0, rest.indexOf(0)));
  }

  // A copy of the bytes, or that many zeros.
  allocate(content) {
    const size = content.length ?? content;
    const address = size < 2 ** 32 && this.call("aligned_alloc", 64, size);
    if (!address) throw new MsliteError("out-of-memory", `out of memory: it needs ${size} bytes`);
    if (size === content) this.bytes(address, size).fill(0);
    else this.bytes(address, size).set(content);
    return address;
  }

  // The same, until the enclosing `scoped` returns.
  temporary(content) {
    this.#temporaries.push(this.allocate(content));
    return this.#temporaries.at(-1);
  }

  scoped(work) {
    const count = this.#temporaries.length;
    try {
      return work();
    } finally {
      for (const address of this.#temporaries.splice(count)) this.#exports?.free(address);
    }
  }
}
