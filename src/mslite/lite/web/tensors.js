// The caller's arrays and images as tensors, and tensors in the runtime's memory.
import { MsliteError } from "./runtime.js";

// In the order of msl_dtype, which starts from 1. A float16 is held as its bits.
const ARRAYS = {
  float32: Float32Array,
  float16: Uint16Array,
  float64: Float64Array,
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};
const DTYPES = ["", ...Object.keys(ARRAYS)];
const ALSO_FITS = { uint8: "Uint8ClampedArray", float16: "Float16Array" };
// For each `source` of baked image processing, where its channels lie in RGBA.
const CHANNELS = { rgb: [0, 1, 2], bgr: [2, 1, 0], rgba: [0, 1, 2, 3], bgra: [2, 1, 0, 3] };
const MAX_RANK = 8;
export const TENSOR_BYTES = 80;

const product = (sizes) => sizes.reduce((a, b) => a * b, 1);

// msl_tensor and msl_port have these fields in the same places.
export function readType(runtime, address) {
  const view = runtime.view(address);
  const size = (_, axis) => Number(view.getBigInt64(16 + 8 * axis, true));
  const shape = Array.from({ length: view.getInt32(8, true) }, size);
  return { dtype: DTYPES[view.getInt32(4, true)], shape };
}

export function readTensor(runtime, address) {
  const { dtype, shape } = readType(runtime, address);
  const size = product(shape) * ARRAYS[dtype].BYTES_PER_ELEMENT;
  const copy = runtime.bytes(runtime.word(address), size).slice();
  return { dtype, shape, data: new ARRAYS[dtype](copy.buffer) };
}

export function writeTensor(runtime, address, { dtype, shape, data }) {
  const copy = runtime.temporary(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  const view = runtime.view(address);
  view.setUint32(0, copy, true);
  view.setInt32(4, DTYPES.indexOf(dtype), true);
  view.setInt32(8, shape.length, true);
  shape.forEach((size, axis) => view.setBigInt64(16 + 8 * axis, BigInt(size), true));
}

// The runtime checks the shape against the model's. That the data fills it is checked here.
export function tensorFor(port, given, imageSource) {
  const refuse = (problem) => {
    throw new MsliteError("bad-input", `'${port.name}' ${problem}`);
  };
  if (given?.width !== undefined) given = pixelsOf(given, port, imageSource, refuse);
  const isBare = Array.isArray(given) || ArrayBuffer.isView(given);
  const data = elementsOf(isBare ? given : given?.data, port.dtype, refuse);
  const shape = Array.from((!isBare && given.shape) || shapeFor(data, port, refuse));
  if (shape.length > MAX_RANK || !shape.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    refuse(`has the shape [${shape}], which is not up to ${MAX_RANK} whole numbers`);
  }
  if (product(shape) !== data.length) {
    refuse(`has ${data.length} elements, which do not make the shape [${shape}]`);
  }
  return { dtype: port.dtype, shape, data };
}

function elementsOf(data, dtype, refuse) {
  const Typed = ARRAYS[dtype];
  if (!Array.isArray(data) || dtype === "float16") {
    // By name, as an array from another frame has another class.
    const kind = ArrayBuffer.isView(data) ? data[Symbol.toStringTag] : "";
    if (![Typed.name, ALSO_FITS[dtype] ?? Typed.name].includes(kind)) {
      refuse(`is ${dtype}, so its data must be ${Typed.name}${kind ? `, not ${kind}` : ""}`);
    }
  } else {
    const isFloat = dtype.startsWith("float");
    const cast = dtype.endsWith("int64") ? BigInt : Number;
    const isNumber = (x) => (isFloat || Number.isInteger(Number(x))) && isNumeric(x);
    const typed = Typed.from(data, (x) => (isNumber(x) ? cast(x) : refuse(unfit(x, dtype))));
    if (!isFloat) data.forEach((x, i) => typed[i] === cast(x) || refuse(unfit(x, dtype)));
    data = typed;
  }
  if (dtype === "bool" && data.some((x) => x > 1)) refuse("is bool, so it takes only 0 and 1");
  return data;
}

const isNumeric = (x) => ["number", "bigint", "boolean"].includes(typeof x);
const unfit = (x, dtype) =>
  `holds ${Array.isArray(x) ? "a nested array" : x}, which is no ${dtype}`;

function shapeFor(data, { shape }, refuse) {
  const known = shape.filter((size) => size >= 0);
  if (known.length < shape.length - 1) {
    refuse("has several dynamic sizes\nTo fix: pass {data, shape}");
  }
  return shape.map((size) => (size < 0 ? Math.ceil(data.length / (product(known) || 1)) : size));
}

function pixelsOf({ width, height, data }, port, source, refuse) {
  const order = CHANNELS[source ?? "rgb"];
  if (port.dtype !== "uint8" || !order) {
    refuse("takes no image\nTo fix: convert with --preprocess, and an [image] in RGB or BGR");
  }
  if (data?.BYTES_PER_ELEMENT !== 1 || data.length !== width * height * 4) {
    refuse("is no ImageData of 8-bit RGBA\nTo fix: draw it on a canvas, and call getImageData");
  }
  const shape = [...(port.shape.length === 4 ? [1] : []), height, width, order.length];
  if (source === "rgba") return { shape, data };
  const pixels = new Uint8Array(product(shape));
  order.forEach((from, to) => {
    for (; to < pixels.length; from += 4, to += order.length) pixels[to] = data[from];
  });
  return { shape, data: pixels };
}
