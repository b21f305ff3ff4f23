"""Seeded random ONNX models. A proposed layer stays if the reference runs it at every size."""

import random

import numpy as np
from support.models import normal, onnx_model

from mslite.converter.onnx import import_onnx
from mslite.errors import Error
from mslite.ir.evaluate import evaluate

_MAX_ELEMENTS = 4000


def random_model(seed, layers=10):
    """The model, and sets of inputs that differ in their dynamic sizes."""
    return _Generator(seed).grow(layers)


def _listed(numbers):
    return f"[{', '.join(map(str, numbers))}]"


class _Generator:
    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.weights, self.lines = {}, []
        rank = draw.choice([2, 3, 4, 4, 4])
        shape = [draw.choice([1, 2, 3, 4, 5, 8, f"d{axis}", f"d{axis}"]) for axis in range(rank)]
        shapes = {"a": shape, "b": [draw.choice([n, n, 1]) for n in shape[draw.randrange(2) :]]}
        self.signature = ", ".join(f"float{_listed(s)} {name}" for name, s in shapes.items())
        self.input_sets = []
        for choices in ([4, 5, 6], [1, 2, 3, 7, 0]):
            sizes = {f"d{axis}": draw.choice(choices) for axis in range(rank)}
            self.input_sets.append(
                {
                    name: normal(*(sizes.get(n, n) for n in s), seed=i)
                    for i, (name, s) in enumerate(shapes.items())
                }
            )
        self.shapes = {name: x.shape for name, x in reversed(self.input_sets[0].items())}

    def grow(self, layers):
        proposals = [self.pointwise, self.binary, self.binary, self.window, self.window]
        proposals += [self.matmul, self.attention, self.reduce, self.transpose, self.reshape]
        proposals += [self.slice, self.concat, self.pad, self.gather]
        for attempt in range(4 * layers):
            if len(self.lines) == layers:
                break
            x, y = self.pick(), f"v{attempt}"
            if self.shapes[x]:
                text = self.random.choice(proposals)(x, self.shapes[x])
                self.keep_if_valid(y, text.replace("$", y))
        names = list(self.shapes)
        outputs = dict.fromkeys([names[-1], *self.random.sample(names, 2)])
        return self.model(self.lines, outputs), self.input_sets

    def keep_if_valid(self, y, text):
        try:
            graph = import_onnx(self.model([*self.lines, text], [y]), None, {})
            results = [evaluate(graph, list(x.values()))[0] for x in self.input_sets]
        except Error:
            return
        # Large values make the next Sin or Softmax too sensitive to compare.
        if all(r.size <= _MAX_ELEMENTS and (np.abs(r) < 20).all() for r in results):
            self.lines.append(text)
            self.shapes[y] = results[0].shape

    def model(self, lines, outputs):
        body = "\n".join(lines)
        used = {name: w for name, w in self.weights.items() if name in body}
        return onnx_model(f"({self.signature}) => ({', '.join(outputs)}) {{ {body} }}", **used)

    def pick(self, rank=None):
        names = [name for name, shape in self.shapes.items() if rank in (None, len(shape))]
        return names[-1] if self.random.random() < 0.6 else self.random.choice(names)

    def store(self, array):
        name = f"w{len(self.weights)}_"
        self.weights[name] = array
        return name

    def floats(self, *shape, scale=1):
        return self.store(np.asarray(normal(*shape, seed=len(self.weights)) * scale, np.float32))

    def integers(self, numbers):
        return self.store(np.array(numbers, np.int64))

    def number(self, rank):
        value = self.random.choice([0, 1, 2, 3, 0.5, -1])
        return self.store(np.full([1] * self.random.choice([0, 0, rank + 1]), value, np.float32))

    def pointwise(self, x, shape):
        name = self.random.choice(["Relu", "Sigmoid", "Tanh", "Abs", "Neg", "Erf", "HardSwish"])
        channels = [self.floats(*shape[1:2]) for _ in range(3)]
        variance = self.store(np.full(shape[1:2], 2, np.float32))
        return self.random.choice(
            [
                f"$ = {name}({x})",
                f"$ = {name}({x})",
                f"$s = Sigmoid({x}) $ = Mul($s, {x})",
                f"$ = Pow({x}, {self.number(len(shape))})",
                f"$ = Softmax<axis = {self.random.randrange(len(shape))}>({x})",
                f"$ = BatchNormalization({x}, {', '.join(channels)}, {variance})",
                f"$ = LayerNormalization<epsilon = 0.1>({x}, {self.floats(shape[-1])})",
            ]
        )

    def binary(self, x, shape):
        draw = self.random
        partial = [draw.choice([n, 1]) for n in shape[draw.randrange(len(shape)) :]]
        other = draw.choice([self.pick(), self.pick(), self.floats(*partial), self.number(2)])
        a, b = draw.sample([x, other], 2)
        name = draw.choice(["Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Div", "Where"])
        if name == "Where":
            return f"$c = Less({a}, {b}) $ = Where($c, {a}, {b})"
        return (
            f"$ = Div({x}, {self.floats(*partial)})" if name == "Div" else f"$ = {name}({a}, {b})"
        )

    def window(self, x, shape):
        draw, axes = self.random, max(len(shape) - 2, 1)
        kernel = [draw.choice([1, 2, 3, 3]) for _ in range(axes)]
        pads = [draw.choice([k // 2, k // 2, 0]) for k in kernel] * 2
        strides = [draw.choice([1, 1, 2])] * axes
        window = f"kernel_shape = {_listed(kernel)}, strides = {_listed(strides)}, "
        window += draw.choice([f"pads = {_listed(pads)}"] * 3 + ['auto_pad = "SAME_UPPER"'])
        if draw.random() < 0.3:
            name = draw.choice(["MaxPool", "AveragePool"])
            return f"$ = {name}<{window}, ceil_mode = {draw.randrange(2)}>({x})"
        channels = (*shape, 1)[1] or 1
        groups = draw.choice([1, 1, channels])
        filters = draw.choice([channels, channels, 2 * groups, groups])
        weight = self.floats(filters, channels // groups, *kernel, scale=0.3)
        bias = draw.choice(["", f", {self.floats(filters)}"])
        return f"$ = Conv<{window}, group = {groups}>({x}, {weight}{bias})"

    def swap_last(self, rank):
        return f"Transpose<perm = {_listed([*range(rank - 2), rank - 1, rank - 2])}>"

    def matmul(self, x, shape):
        other = self.pick()
        if self.random.random() < 0.3:
            return f"$t = {self.swap_last(len(self.shapes[other]))}({other}) $ = MatMul({x}, $t)"
        columns = self.random.choice([shape[-1], 1, 3])
        return f"$ = MatMul({x}, {self.floats(shape[-1], columns, scale=0.4)})"

    def attention(self, x, shape):
        keys = self.pick(len(shape))
        mask = self.random.choice([self.number(1), self.floats(*shape[-2:-1], 1), self.pick()])
        return f"""$k = {self.swap_last(len(shape))}({keys}) $p = MatMul({x}, $k)
            $s = Mul($p, {self.floats(scale=0.1)}) $m = Add($s, {mask})
            $w = Softmax($m) $ = MatMul($w, {keys})"""

    def reduce(self, x, shape):
        draw = self.random
        axes = draw.sample(range(len(shape)), draw.randint(1, min(2, len(shape))))
        name = draw.choice(["ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1"])
        return f"$ = {name}<axes = {_listed(axes)}, keepdims = {draw.choice([0, 1, 1])}>({x})"

    def transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return f"$ = Transpose<perm = {_listed(order)}>({x})"

    def reshape(self, x, shape):
        axis, rest = self.random.randrange(len(shape)), self.integers([-1])
        return self.random.choice(
            [
                f"$ = Flatten<axis = {axis}>({x})",
                f"$ = Unsqueeze({x}, {self.integers([axis])})",
                f"$ = Reshape({x}, {self.integers([0] * axis + [-1])})",
                f"$s = Shape({self.pick()}) $ = Reshape({x}, $s)",
                f"$s = Shape({self.pick()}) $ = Expand({x}, $s)",
                f"$s = Shape<end = {axis}>({x}) $t = Concat<axis = 0>($s, {rest})"
                f" $ = Reshape({x}, $t)",
            ]
        )

    def slice(self, x, shape):
        draw, end = self.random, 2**63 - 1
        bounds = draw.choice(
            [(0, end, 1), (1, end, 1), (0, -1, 1), (0, 2, 1), (-2, end, 1), (1, 9, 2), (2, 2, 1)]
            + [(-1, -end, -1)] * 2
        )
        start, stop, step = (self.integers([n]) for n in bounds)
        axes = self.integers([draw.randrange(len(shape))])
        return f"$ = Slice({x}, {start}, {stop}, {axes}, {step})"

    def concat(self, x, shape):
        other = self.random.choice([self.pick(len(shape))] * 3 + [self.floats(*shape)])
        return f"$ = Concat<axis = {self.random.randrange(len(shape))}>({x}, {other})"

    def pad(self, x, shape):
        first = self.random.choice([0, 2, 2])
        amounts = [0, 1, 1, 2, -1]
        pads = [self.random.choice(amounts) * (a >= first) for a in [*range(len(shape))] * 2]
        fill = self.random.choice(["", f", {self.floats()}"])
        return f"$ = Pad({x}, {self.integers(pads)}{fill})"

    def gather(self, x, shape):
        indices = self.integers(self.random.choice([0, [-1], [0, -1, 0], [[0], [-1]]]))
        return f"$ = Gather<axis = {self.random.randrange(len(shape))}>({x}, {indices})"
