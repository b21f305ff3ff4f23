// Classifies an image with net.msl, and checks that model against golden.replay.
import { Interpreter } from "./web/mslite.js";

const SHOWN_CLASSES = 5;
const element = (id) => document.getElementById(id);
let model;

async function open(source) {
  const opened = await Interpreter.load(source);
  model?.close();
  model = opened;
  element("check").disabled = false;
  element("classes").replaceChildren();
  return "The model is ready.";
}

async function pixelsOf(file) {
  // Without colour management, the levels are those that the model saw in training.
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
    throw new Error(`'${file.name}' is no image that this browser reads`);
  });
  const { width, height } = bitmap;
  const context = Object.assign(element("picture"), { width, height }).getContext("2d");
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

// Pairs of a class and its score: as the model lists them, or else the best of its scores.
function ranking(outputs) {
  const rowLength = (shape) => shape.findLast((size) => size > 1);
  const firstRow = ({ data, shape }) => Array.from(data.subarray(0, rowLength(shape)));
  const [classes, scores] = outputs.top_classes
    ? [outputs.top_classes, outputs.top_scores]
    : [outputs.classes, outputs.scores];
  if (classes && scores) {
    const pairs = firstRow(classes).map((index, i) => [Number(index), scores.data[i]]);
    return pairs.filter(([index]) => index >= 0);
  }
  const all = Object.values(outputs);
  const plain = all.find(({ dtype }) => dtype === "float32") ?? all[0];
  return [...firstRow(plain).map(Number).entries()].sort((a, b) => b[1] - a[1]);
}

async function classify(file) {
  element("classes").replaceChildren();
  const image = await pixelsOf(file);
  const start = performance.now();
  const outputs = model.run({ [model.inputs[0].name]: image });
  const milliseconds = performance.now() - start;
  for (const [index, score] of ranking(outputs).slice(0, SHOWN_CLASSES)) {
    const [row, label, number] = ["li", "span", "data"].map((tag) => document.createElement(tag));
    label.textContent = model.labels[index] ?? `class ${index}`;
    number.textContent = number.value = score.toPrecision(3);
    row.append(label, number);
    element("classes").append(row);
  }
  return `${file.name} took ${milliseconds.toFixed(1)} ms.`;
}

async function replay(set) {
  const { passed, message, samples, maxError } = await model.replay(set);
  if (!passed) throw new Error(`The replay check failed: ${message}`);
  const error = maxError.toExponential(1);
  return `The replay check passed. Samples: ${samples}, largest error: ${error}.`;
}

async function orSay(work) {
  try {
    return await work();
  } catch (error) {
    if (error.status !== "no-check") throw error;
    return `Not checked: ${error.message}`;
  }
}

// The replay set is the one beside the page, or else the one in the model.
async function check() {
  const own = await orSay(() => model.selfCheck() ?? "The self-check passed.");
  const response = await fetch("golden.replay");
  return `${own}\n${await orSay(() => replay(response.ok ? response : undefined))}`;
}

function take(file) {
  if (file.name.endsWith(".msl")) return open(file);
  if (!model) throw new Error("Drop a model first.");
  return file.name.endsWith(".replay") ? replay(file) : classify(file);
}

let queue = Promise.resolve();

// One job at a time, so that a file waits for the model before it.
function report(job) {
  const show = (textContent, className = "", ariaBusy = "false") =>
    Object.assign(element("status"), { textContent, className, ariaBusy });
  queue = queue
    .then(() => show("Working…", "", "true"))
    .then(job)
    .then(show, (error) => show(error.message, "failed"));
}

const takeAll = (files) => [...files].forEach((file) => report(() => take(file)));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  takeAll(event.dataTransfer.files);
});
element("file").addEventListener("change", ({ target }) => {
  takeAll(target.files);
  target.value = ""; // So that the same file can be picked again.
});
element("check").addEventListener("click", () => report(check));
report(() => open("net.msl"));
