"""A network's inputs and outputs, as the processing meets them."""

from collections.abc import Sequence

from mslite._dtypes import DType
from mslite._text import choose
from mslite.converter.lowering.quantized import Grid
from mslite.errors import Error, quoted
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port
from mslite.ir.terms import Term


def chosen(ports: Sequence[Port], name: str | None, kind: str) -> Port:
    by_name = {port.name: port for port in ports if not port.state}
    if name is None and len(by_name) != 1:
        raise Error(
            f"the model has the {kind}s {quoted(by_name)}",
            f'say which one the processing is for, as {kind} = "NAME"',
        )
    return by_name[next(iter(by_name)) if name is None else choose(name, by_name, kind)]


def described(port: Port, kind: str = "input") -> str:
    shape = ", ".join(str(n) if isinstance(n, int) else "?" for n in port.value.shape)
    return f"{kind} '{port.name}' is {port.value.dtype}[{shape}]"


def level_limits(dtype: DType) -> tuple[int, int]:
    """What the darkest and the brightest pixel are in an integer type."""
    return (-128, 127) if dtype == DType.INT8 else (0, 255)


def as_stored(x: Term, port: Port) -> Term:
    """Real numbers in an input's type. Integers without a quantization are levels of pixels."""
    dtype = port.value.dtype
    if port.grid:
        return Term(x.build, Grid(dtype, *port.grid).quantize(x.build, x.value))
    return (x if dtype.is_float else x.apply(ops.Round()).clip(*level_limits(dtype))).cast(dtype)


def as_real(build: Builder, port: Port) -> Term:
    """An output, dequantized if it is quantized."""
    if port.grid:
        return Term(build, Grid(port.value.dtype, *port.grid).dequantize(build, port.value))
    return Term(build, port.value)


def filling(x: Term, port: Port) -> Term:
    """`x`, repeated along each axis where it has one element and the input a fixed number."""
    pairs = zip(x.shape, port.value.shape, strict=True)
    return x.expand(*(size if own == 1 and isinstance(size, int) else own for own, size in pairs))
