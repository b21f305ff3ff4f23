"""libFuzzer on the C core, under ASan and UBSan. FUZZ_SECONDS makes the run a long one."""

import os
import subprocess
from pathlib import Path

import numpy as np
from device.examples import small_examples
from support.models import native_model, normal, onnx_model
from support.tools import require_tool

import mslite
from mslite.converter.pipeline import optimize
from mslite.converter.sources import import_model
from mslite.ir.transforms.autodiff import pull_back_graph
from mslite.lite.builder.library import CORE, SYSTEM_LIBRARIES, compile_runtime
from mslite.lite.builder.toolchain import Toolchain

SANITIZERS = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
WEIGHTS = {
    "w": normal(4, 2, 3, 3),
    "dw": normal(4, 1, 3, 3),
    "m": normal(4, 4),
    "v": normal(4),
    "pads": np.array([0, 1, 2, 0]),
    "one": np.array([1]),
    "back": np.array([-2]),
    "n": np.array(3),
}
SEEDS = [
    """(float[1, 2, h, 6] x) => (float[] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w, v)  b = Conv<group = 4, auto_pad = "SAME_UPPER">(a, dw)
        c = MaxPool<kernel_shape = [2, 2]>(b)  d = AveragePool<kernel_shape = [1, 2]>(c)
        y = ReduceMean<axes = [2]>(d) }""",
    """(float[b, t, 4] x) => (float[] y) {
        q = MatMul(x, m)  k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(q, k)  p = Softmax(s)
        a = MatMul(p, x)  l = LayerNormalization(a, v, v)  e = Erf(l)  g = MatMul(e, k)
        y = Softmax(g) }""",
    """(int64[r, 4] x) => (int64[] y, int64[] z) {
        a = Pad(x, pads)  b = Slice(a, back, one, one, back)  c = Concat<axis = 1>(a, b)
        d = NonZero(c)  y = Gather(x, x)  e = ArgMax(d)  z = Expand(e, one) }""",
    """(float[k] x, bool go, float[k] h) => (float[] y, float[] z, float[k] next_h) {
        y, z = Loop(n, go, x) <body = body (int64 i, bool c, float[] a)
            => (bool d, float[] b, float[] s) {
            d = Not(c)  b = Concat<axis = 0>(a, x)  s = Mul(x, h) }>
        next_h = If(go) <then_branch = t () => (float[] p) { p = Add(h, x) },
                         else_branch = e () => (float[] q) { q = Abs(h) }> }""",
    """(float[r, 4] x, int64[r, 4] i) => (float[] y, int64[] z) {
        a = ScatterElements<axis = 1>(x, i, x)  b = CumSum(a, one)  y, z = TopK(b, one) }""",
    """(uint8[1, 2, 4, k] x) => (int32[] y, uint8[] z) {
        s = Constant<value_float = 0.5>()  p = Constant<value = uint8 {3}>()
        q = QuantizeLinear(w, s, p)
        y = ConvInteger(x, q, p, p)  z = QLinearMatMul(q, s, p, q, s, p, s, p) }""",
    """(float[1, 2, 4, 4] x) => (uint8[] y, float[] z) {
        s = Constant<value_float = 0.05>()  p = Constant<value = uint8 {99}>()
        a = QuantizeLinear(x, s, p)  qw = QuantizeLinear(w, s, p)  qd = QuantizeLinear(dw, s, p)
        b = QLinearConv<pads = [1, 1, 1, 1]>(a, s, p, qw, s, p, s, p)
        c = QLinearConv<group = 4, auto_pad = "SAME_UPPER">(b, s, p, qd, s, p, s, p)
        rb = DequantizeLinear(b, s, p)  rc = DequantizeLinear(c, s, p)  d = Add(rb, rc)
        e = QuantizeLinear(d, s, p)  re = DequantizeLinear(e, s, p)  f = Mul(re, rb)
        g = QuantizeLinear(f, s, p)  y = MaxPool<kernel_shape = [2, 2]>(g)
        qm = QuantizeLinear(m, s, p)  rm = DequantizeLinear(qm, s, p)  h = MatMul(re, rm)
        i = GlobalAveragePool(rb)  z = Add(h, i) }""",
]
DIFFERENTIATED = """(float[2, 2, 5, 6] x, float[4, 2, 3, 3] a, float[4, 1, 3, 3] b, float[2, 3] c)
    => (float[] y) {
    d = Conv<pads = [1, 1, 1, 1], strides = [1, 2]>(x, a)
    e = Conv<group = 4, auto_pad = "SAME_UPPER">(d, b)  f = MaxPool<kernel_shape = [2, 2]>(e)
    g = AveragePool<kernel_shape = [2, 1]>(f)  h = MatMul(g, c)  m = ReduceMean<axes = [2]>(h)
    y = Mul(h, m) }"""


def test_the_core_survives_mutated_files(tmp_path):
    toolchain = Toolchain(Toolchain.host().triple, (require_tool("clang"),))
    objects = compile_runtime(toolchain, tmp_path, [*SANITIZERS, "-fsanitize=fuzzer-no-link"])
    fuzzer, corpus = tmp_path / "fuzzer", tmp_path / "corpus"
    target = Path(__file__).with_name("load_and_run.c")
    flags = [*SANITIZERS, "-fsanitize=fuzzer", "-Wall", "-Wextra", "-Werror", "-I", CORE]
    toolchain.run(*flags, target, *objects, *SYSTEM_LIBRARIES, "-o", fuzzer)
    corpus.mkdir()
    for index, text in enumerate(SEEDS):
        state = {"h": "next_h"} if "next_h" in text else None
        model = mslite.convert(onnx_model(text, **WEIGHTS), state=state, verify=False)
        model.save(corpus / f"{index}.msl")
    (graph,), _ = import_model(onnx_model(DIFFERENTIATED), {})
    native_model(optimize(pull_back_graph(graph, [True] * 4))).save(corpus / "gradients.msl")
    models = tmp_path / "models"
    models.mkdir()
    for index, (model, recorded) in enumerate(small_examples()):
        model.save(models / f"{index}.msl")
        recorded.save(corpus / f"{index}.replay")
        mslite.convert(bytes(model), replay=recorded, embed_replay=True).save(corpus / f"{index}")

    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=30000"]
    # By way of a shell, or the fuzzer starts with this process's peak memory, and stops at it.
    command = ["sh", "-c", '"$0" "$@"; exit $?', fuzzer, *length, "-timeout=20", corpus]
    result = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"FUZZ_MODELS": str(models)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stderr[-6000:]
    print(result.stderr[-300:])
