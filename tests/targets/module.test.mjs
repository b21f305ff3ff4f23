// Runs in the folder that test_browser.py fills.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Interpreter, MsliteError } from "./web/mslite.js";
import { Runtime } from "./web/runtime.js";

const host = JSON.parse(readFileSync("host.json"));
const x = { data: Float32Array.from(host.x), shape: [2, 3, 9, 7] };
const wasm = new WebAssembly.Module(readFileSync("web/mslite.wasm"));
const failure = (status, message) => ({ constructor: MsliteError, status, message });
const fill = (model, size) => model.run({ x: [1], size: [size] }).y.data[0];

function assertClose(found, expected) {
  assert.equal(found.length, expected.length);
  expected.forEach((y, i) => assert.ok(Math.abs(found[i] - y) < 1e-4, `${found[i]} is not ${y}`));
}

test("a model loads from each kind of source", async () => {
  const bytes = readFileSync("int8.msl");
  const shifted = new Uint8Array([0, ...bytes]).subarray(1);
  const sources = ["int8.msl", new URL("int8.msl", import.meta.url), shifted];
  sources.push(shifted.slice().buffer, new Blob([bytes]), new Response(bytes));
  for (const source of sources) {
    const model = await Interpreter.load(source);
    assert.deepEqual(model.inputs, [{ name: "x", dtype: "float32", shape: [-1, 3, -1, -1] }]);
    const { y, best } = model.run({ x });
    assertClose(y.data, host.y);
    assert.deepEqual(
      [best.dtype, best.shape, best.data.constructor],
      ["int64", [2, 1], BigInt64Array],
    );
  }
});

test("loading says what is wrong", async () => {
  const truncated = readFileSync("int8.msl").subarray(0, 200);
  for (const [source, options, status, message] of [
    ["none.msl", {}, "bad-file", /cannot read 'none.msl'/],
    [new Response("", { status: 404 }), {}, "bad-file", /answered 404/],
    [truncated, {}, "bad-file", /truncated/],
    [new Uint8Array(), {}, "bad-file", /./],
    [7, {}, "bad-input", /must be a URL/],
    ["int8.msl", { graph: "other" }, "bad-input", /no graph 'other'/],
    ["int8.msl", { threads: 2 }, "bad-input", /no option 'threads'/],
    ["int8.msl", { memoryLimit: -1 }, "bad-input", /positive/],
    ["int8.msl", { wasm: truncated }, "unsupported", /damaged/],
  ]) {
    await assert.rejects(Interpreter.load(source, options), failure(status, message));
  }
});

test("wrong inputs are refused, and the interpreter goes on", async () => {
  const [model, text] = await Promise.all(["int8.msl", "text.msl"].map((x) => Interpreter.load(x)));
  for (const [inputs, message] of [
    [undefined, /pass an object/],
    [{}, /input 'x' is missing/],
    [{ x, z: x }, /no input 'z'/],
    [{ x: null }, /must be Float32Array/],
    [{ x: x.data }, /several dynamic sizes/],
    [{ x: { ...x, data: new Float64Array(x.data) } }, /not Float64Array/],
    [{ x: { ...x, shape: [2, 3, 9, 8] } }, /do not make the shape/],
    [{ x: { ...x, shape: [-2, 3, 9, -7] } }, /whole numbers/],
    [{ x: { ...x, shape: [3, 2, 9, 7] } }, /is float32\[3, 2, 9, 7\], but the model expects/],
    [{ x: { width: 1, height: 1, data: new Uint8ClampedArray(4) } }, /takes no image/],
  ]) {
    assert.throws(() => model.run(inputs), failure("bad-input", message));
  }
  assertClose(model.run({ x }).y.data, host.y);
  const embed = (id) => text.run({ ids: { data: [id], shape: [1, 1] } });
  for (const id of [0.5, "1", 2n ** 63n, [1]]) assert.throws(() => embed(id), /which is no int64/);
  assert.throws(() => embed(50), failure("bad-input", /Gather 'words'/));
  assert.deepEqual(embed(7), embed(7n));
});

test("an ImageData is put in the model's order of colours", async () => {
  const input = { ...host.image, data: Uint8ClampedArray.from(host.rgba) };
  const exponentials = host.logits.map(Math.exp);
  const softmax = exponentials.map((y) => y / exponentials.reduce((a, b) => a + b));
  for (const [name, expected] of Object.entries({
    net: host.logits,
    rgba: host.logits,
    bgr: softmax,
  })) {
    const model = await Interpreter.load(`${name}.msl`);
    assertClose(model.run({ input }).logits.data, expected);
    assert.deepEqual(model.labels, host.labels);
    assert.throws(() => model.run({ input: { ...input, width: 1 } }), /is no ImageData/);
  }
});

test("a state is kept, copied and set", async () => {
  const model = await Interpreter.load("sum.msl");
  const step = () => [...model.run({ x: [1, 2] }).y.data];
  assert.deepEqual(model.state, {});
  assert.deepEqual(step(), [-1, -2]);
  const saved = model.state;
  assert.deepEqual(step(), [-2, -4]);
  model.reset();
  assert.deepEqual(step(), [-1, -2]);
  step();
  model.reset(saved);
  assert.deepEqual(step(), [-2, -4]);
  assert.throws(() => model.reset({ x: [1, 2] }), /no state 'x'/);
});

test("checks give a verdict, or throw", async () => {
  const model = await Interpreter.load("float.msl");
  model.selfCheck();
  const [good, bad] = [await model.replay("float.replay"), await model.replay("int8.replay")];
  assert.deepEqual(
    [good.passed, good.samples, good.beyond, good.maxError < 1e-5],
    [true, 4, 0, true],
  );
  assert.deepEqual([bad.passed, bad.beyond > 0, bad.maxError > 1e-4], [false, true, true]);
  assert.match(bad.message, /samples differ/);
  await assert.rejects(model.replay(), failure("no-check", /replay set/));
  await assert.rejects(model.replay("host.json"), failure("bad-file", /./));
});

test("outputs outlive the memory's growth, running out of it, and closing", async () => {
  const model = await Interpreter.load("fill.msl", { wasm });
  const first = model.run({ x: [1], size: [3] }).y;
  assert.equal(fill(model, 2 ** 21), 2 ** 21);
  for (const size of [2 ** 29, 2 ** 30 + 1, 2 ** 32 + 1]) {
    assert.throws(() => fill(model, size), failure("out-of-memory", /bytes/));
  }
  assert.equal(fill(model, 5), 5);
  const pending = model.replay("float.replay");
  model.close();
  model.close();
  assert.deepEqual([...first.data], [3]);
  const closed = failure("closed", "the interpreter is closed");
  await assert.rejects(pending, closed);
  for (const use of [
    () => fill(model, 1),
    () => model.state,
    () => model.reset(),
    () => model.selfCheck(),
  ]) {
    assert.throws(use, closed);
  }
  const limited = await Interpreter.load("fill.msl", { memoryLimit: 4096 });
  assert.throws(() => fill(limited, 4096), failure("out-of-memory", /limit is 4096/));
});

test("blocks never overlap, and merge when they are freed", async () => {
  const runtime = await Runtime.start(wasm);
  const blocks = [];
  let seed = 1;
  const below = (bound) => (seed = (seed * 48271) % (2 ** 31 - 1)) % bound;
  const release = ({ address, content }) => {
    assert.equal(Buffer.compare(runtime.bytes(address, content.length), content), 0);
    runtime.call("free", address);
  };
  for (let i = 0; i < 3000; i++) {
    const content = new Uint8Array(below(2 ** below(18))).fill(i);
    blocks.push({ address: runtime.allocate(content), content });
    assert.equal(blocks.at(-1).address % 64, 0);
    if (blocks.length > 40) release(...blocks.splice(below(40), 1));
  }
  const lowest = Math.min(...blocks.map(({ address }) => address));
  const size = runtime.bytes(0).length;
  blocks.forEach(release);
  assert.ok(size < 2 ** 22);
  runtime.allocate(size - lowest);
  assert.equal(runtime.bytes(0).length, size);
});

test("the memory fills up to below 4 GB, and then says so", async () => {
  const runtime = await Runtime.start(wasm);
  const addresses = [0, 1, 2, 3].map(() => runtime.call("aligned_alloc", 64, 2 ** 30));
  assert.ok(addresses[2] > 2 ** 31);
  assert.equal(addresses[3], 0);
  assert.equal(runtime.text(runtime.allocate(Buffer.from(`${"x".repeat(70000)}\0`))).length, 70000);
});

test("a trap closes the runtime", async () => {
  const runtime = await Runtime.start(wasm);
  assert.throws(
    () => runtime.call("msl_input", 2 ** 31, 0),
    failure("closed", /fault in msl_input/),
  );
  assert.throws(() => runtime.allocate(1), failure("closed", /fault in msl_input/));
});
