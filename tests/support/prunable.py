"""Small ONNX networks, one for each way in which channels are coupled."""

import re

import numpy as np
from support.models import normal, onnx_model

PADDED = "Conv<pads=[1,1,1,1]>"
# Heads of 4 features, from 32 channels. The sizes are computed, as exporters write them.
HEADS = """
    s = Shape<end=2>(x)  split = Concat<axis=0>(s, i{8,4})  whole = Concat<axis=0>(s, i{32})
"""
ATTEND = """
    qt = Transpose<perm=[0,2,1,3]>(q)  kt = Transpose<perm=[0,2,3,1]>(k)
    vt = Transpose<perm=[0,2,1,3]>(v)
    scores = MatMul(qt, kt)  biased = Add(scores, w{1,8,1,5})  p = Softmax<axis=-1>(biased)
    mixed = MatMul(p, vt)  back = Transpose<perm=[0,2,1,3]>(mixed)  flat = Reshape(back, whole)
    out = MatMul(flat, w{32,12})  sum = Add(out, x)  y = LayerNormalization(sum, w{12}, w{12})
"""
IMAGE, TOKENS = "n,3,6,6", "n,5,12"

# Name: the input's shape, the sizes of the groups, and the nodes. w{...} is a random weight of
# that shape, and i{...} a list of integers.
NETWORKS = {
    "residual": (IMAGE, [16, 24], f"""
        a = {PADDED}(x, w{{16,3,3,3}}, w{{16}})  ar = Relu(a)  b = {PADDED}(ar, w{{24,16,3,3}})
        br = Relu(b)  c = Conv(br, w{{16,24,1,1}})  d = Add(c, ar)  dr = Relu(d)
        e = GlobalAveragePool(dr)  f = Flatten(e)  y = Gemm<transB=1>(f, w{{5,16}}, w{{5}})"""),
    "flatten": (IMAGE, [16, 20], f"""
        a = {PADDED}(x, w{{16,3,3,3}})  b = PRelu(a, w{{16,1,1}})
        c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)  d = Flatten(c)
        e = MatMul(d, w{{144,20}})  f = Tanh(e)  g = MatMul(f, w{{20,5}})  y = Softmax(g)"""),
    "concat": ("n,3,h,w", [8, 12], """
        a = Conv(x, w{8,3,1,1})  b = Conv(x, w{12,3,1,1})  c = Concat<axis=1>(a, x, b)
        d = Mul(c, w{23,1,1})  e = Relu(d)  y = Conv(e, w{4,23,1,1})"""),
    "split": (IMAGE, [8, 8, 12], """
        a = Conv(x, w{20,3,1,1})  ar = Relu(a)  l, r = Split<axis=1>(ar, i{8,12})
        b = Conv(r, w{8,12,1,1})  br = Relu(b)  c = Concat<axis=1>(br, l)
        y = Conv(c, w{4,16,1,1})"""),
    "squeeze and excite": ("n,3,h,w", [8, 16], """
        a = Conv(x, w{16,3,1,1})  ar = Relu(a)
        b = Conv<group=16, pads=[1,1,1,1]>(ar, w{32,1,3,3}, w{32})  m = GlobalAveragePool(b)
        s = Conv(m, w{8,32,1,1})  sr = Relu(s)  e = Conv(sr, w{32,8,1,1})  g = Sigmoid(e)
        c = Mul(b, g)  y = Conv(c, w{4,32,1,1})"""),
    "many groups": (IMAGE, [8], """
        a = Conv(x, w{16,3,1,1})  ar = Relu(a)  b = Conv<group=8>(ar, w{24,2,3,3})  br = Relu(b)
        y = Conv(br, w{4,24,1,1})"""),
    "two groups": (IMAGE, [8, 12], """
        a = Conv(x, w{16,3,1,1})  ar = Relu(a)  b = Conv<group=2>(ar, w{24,8,3,3})  br = Relu(b)
        y = Conv(br, w{4,24,1,1})"""),
    "shuffle": ("1,3,6,6", [8], """
        a = Conv(x, w{16,3,1,1})  b = Reshape(a, i{1,2,8,6,6})  c = Transpose<perm=[0,2,1,3,4]>(b)
        d = Reshape(c, i{1,16,6,6})  e = Relu(d)  y = Conv(e, w{4,16,1,1})"""),
    "padded channels": (IMAGE, [8, 12], """
        a = Conv(x, w{12,3,1,1})  ar = Relu(a)  p = Pad(ar, i{0,0,0,0,0,8,0,0})
        b = Conv(ar, w{20,12,1,1})  c = Add(p, b)  cr = Relu(c)  y = Conv(cr, w{4,20,1,1})"""),
    "upsampling": ("n,3,h,w", [8, 12], """
        a = Conv(x, w{12,3,1,1})  ar = Relu(a)
        scales = Constant<value_floats=[1.0,1.0,2.0,2.0]>()
        u = Resize<mode="linear">(ar, , scales)
        b = ConvTranspose<strides=[2,2]>(u, w{12,8,2,2}, w{8})
        br = Relu(b)  y = Conv(br, w{4,8,1,1})"""),
    "group norm": ("1,3,6,6", [4], """
        a = Conv(x, w{16,3,1,1})
        b = Reshape(a, i{1,4,-1})  c = InstanceNormalization(b, w{4}, w{4})
        d = Reshape(c, i{1,16,6,6})  e = Relu(d)  y = Conv(e, w{4,16,1,1})"""),
    "heads": (TOKENS, [8], HEADS + """
        qf = MatMul(x, w{12,32})  kf = MatMul(x, w{12,32})  vf = MatMul(x, w{12,32})
        q = Reshape(qf, split)  k = Reshape(kf, split)  v = Reshape(vf, split)""" + ATTEND),
    "fused heads, split": (TOKENS, [8], HEADS + """
        all = MatMul(x, w{12,96})  qf, kf, vf = Split<axis=2>(all)
        q = Reshape(qf, split)  k = Reshape(kf, split)  v = Reshape(vf, split)""" + ATTEND),
    "fused heads, gathered": (TOKENS, [8], HEADS + """
        all = MatMul(x, w{12,96})  three = Concat<axis=0>(s, i{3,8,4})  r = Reshape(all, three)
        q = Gather<axis=2>(r, i0)
        k = Gather<axis=2>(r, i1)  v = Gather<axis=2>(r, i2)""" + ATTEND),
    "one key and value for all heads": (TOKENS, [8], HEADS + """
        qf = MatMul(x, w{12,32})  kf = MatMul(x, w{12,4})  vf = MatMul(x, w{12,4})
        q = Reshape(qf, split)  k = Unsqueeze(kf, i{2})  v = Unsqueeze(vf, i{2})""" + ATTEND),
    "gated": ("n,t,12", [16], """
        a = MatMul(x, w{12,32})  u, g = Split<axis=2>(a)  s = Sigmoid(g)  h = Mul(u, s)
        b = MatMul(h, w{16,12})  y = Add(b, x)"""),
    "not understood": ("n,t,12", [8], """
        a = MatMul(x, w{12,16})  b = CumSum(a, i2)  c = MatMul(b, w{16,8})  d = Relu(c)
        y = MatMul(d, w{8,4})"""),
    "shared weights": ("n,12", [8], """
        shared = Identity(w{12,12})  a = MatMul(x, shared)  b = Relu(a)  c = MatMul(b, shared)
        d = Relu(c)  e = MatMul(d, w{12,8})  f = Relu(e)  y = MatMul(f, w{8,4})"""),
}  # fmt: skip


def network(name):
    shape, _, nodes = NETWORKS[name]
    weights = {f"i{n}": np.int64(n) for n in range(3)}

    def stored(match):
        numbers, key = [int(n) for n in match[2].split(",")], f"c{len(weights)}"
        fan_in = np.prod(numbers[1:]) if len(numbers) == 4 else numbers[0]
        is_weight = match[1] == "w"
        weights[key] = (
            normal(*numbers, seed=len(weights)) / np.float32(fan_in**0.5)
            if is_weight
            else np.array(numbers)
        )
        return key

    nodes = re.sub(r"\b([wi])\{([-\d,]+)\}", stored, nodes)
    return onnx_model(f"(float[{shape}] x) => (float[] y) {{ {nodes} }}", **weights)


def samples(name, count, seed=0):
    sizes = {"n": 1, "h": 6, "w": 5, "t": 7}
    shape = [sizes.get(size) or int(size) for size in NETWORKS[name][0].split(",")]
    return normal(count, *shape[1:], seed=seed)
