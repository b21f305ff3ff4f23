/** mslite for browsers and Node. */

/** A URL (in Node, also a path), or the content. */
export type Source = string | URL | Response | Blob | ArrayBuffer | ArrayBufferView;

/** The array that holds each type. A float16 is held as its bits. */
export interface Arrays {
  float16: Uint16Array;
  float32: Float32Array;
  float64: Float64Array;
  bool: Uint8Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
}
export type DType = keyof Arrays;

/** Dense and row-major. */
export type Tensor = { [T in DType]: { dtype: T; shape: number[]; data: Arrays[T] } }[DType];

export type Elements = Arrays[DType] | Uint8ClampedArray | readonly (number | bigint | boolean)[];

/** The shape can be left out if at most one size is dynamic. The last form is an ImageData. */
export type Input =
  | Elements
  | { data: Elements; shape?: readonly number[] }
  | { data: Uint8ClampedArray | Uint8Array; width: number; height: number };

/** An input or output. A size of -1 is dynamic. */
export interface Port {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
}

export interface Options {
  /** Which of the model's graphs to run, if not the first. */
  graph?: string;
  /** The most bytes of tensors that are not weights. */
  memoryLimit?: number;
  /** mslite.wasm, if it does not lie beside this module. */
  wasm?: Source | WebAssembly.Module;
}

export interface ReplayResult {
  passed: boolean;
  /** Why it failed, or "". */
  message: string;
  samples: number;
  /** How many are further from the golden outputs than their tag allows. */
  beyond: number;
  /** How many changed their decision, which some may. */
  changed: number;
  /** Relative to the golden output's largest value. */
  maxError: number;
}

/** After any of these but "closed", the interpreter stays usable. */
export class MsliteError extends Error {
  readonly status:
    | "bad-file"
    | "bad-input"
    | "unsupported"
    | "out-of-memory"
    | "check-failed"
    | "no-check"
    | "closed";
}

export class Interpreter {
  private constructor();
  static load(model: Source, options?: Options): Promise<Interpreter>;

  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** Each class's name, if the model has them. */
  readonly labels: readonly string[];
  /** Copies of the streaming states that have started. */
  readonly state: Record<string, Tensor>;

  /** The outputs by name. Inputs and outputs are copied, so both are the caller's. */
  run(inputs: Record<string, Input>): Record<string, Tensor>;
  /** Starts the streaming states again: from zeros, or from those given. */
  reset(state?: Record<string, Input>): void;
  /** Bytes that travel with the model, such as "tokenizer". */
  attachment(name: string): Uint8Array | undefined;
  /** Throws unless seeded inputs give what they gave at conversion. */
  selfCheck(): void;
  /** Checks a replay set, or the embedded one. It throws only if there is no verdict. */
  replay(set?: Source): Promise<ReplayResult>;
  /** Lets the memory go. Later calls throw. */
  close(): void;
}
