// Runs driver.c as WebAssembly: node driver.mjs DRIVER.wasm RUNTIME.mjs
//
// WebAssembly cannot protect pages. So those that may not be written are copied, and compared when
// they are unmapped. Stray reads go unseen, unless they change a result.
import { readFileSync, readSync, writeSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { Runtime } = await import(pathToFileURL(process.argv[3]));
const [PAGE_BYTES, PROT_WRITE, FENCE] = [256, 2, 0xa7];
const readOnly = new Map();
let reply = [];

function transfer(call, file, bytes) {
  for (let done = 0, count; done < bytes.length; done += count) {
    if (!(count = call(file, bytes, done, bytes.length - done, null))) return false;
  }
  return true;
}

function stop(complaint) {
  console.error(complaint);
  process.exit(1);
}

const system = {
  exit: process.exit,
  getenv: () => 0,
  sysconf: () => PAGE_BYTES,
  malloc: (size) => runtime.allocate(size),
  fprintf: (file, format, list) => stop([0, 4].map((i) => runtime.text(runtime.word(list + i)))),
  fread: (at, size, count) => (transfer(readSync, 0, runtime.bytes(at, size * count)) ? count : 0),
  fwrite: (at, size, count) => (reply.push(runtime.bytes(at, size * count).slice()), count),
  fflush() {
    transfer(writeSync, 1, Buffer.concat(reply));
    reply = [];
  },
  mmap(hint, size) {
    const at = runtime.allocate(size);
    runtime.bytes(at, size).fill(FENCE);
    return at;
  },
  mprotect(at, size, rights) {
    if (!(rights & PROT_WRITE)) readOnly.set(at, runtime.bytes(at, size).slice());
  },
  munmap(at, size) {
    const fences = [at, at + size - PAGE_BYTES].map((page) => runtime.bytes(page, PAGE_BYTES));
    if (fences.some((page) => page.some((byte) => byte !== FENCE))) stop("wrote on a fence");
    const copy = readOnly.get(at + PAGE_BYTES);
    if (copy && Buffer.compare(copy, runtime.bytes(at + PAGE_BYTES, copy.length))) {
      stop("wrote what it may only read");
    }
    readOnly.delete(at + PAGE_BYTES);
    runtime.call("free", at);
  },
};
const runtime = await Runtime.start(new WebAssembly.Module(readFileSync(process.argv[2])), system);
runtime.call("serve");
