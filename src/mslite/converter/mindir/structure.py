"""MindSpore's primitives that hold a program together: tuples, closures and ordering."""

from dataclasses import dataclass

from mslite._dtypes import DType
from mslite.converter.mindir.messages import Message
from mslite.converter.mindir.primitive import Item, elements, integer, primitive, tensor
from mslite.converter.mindir.stored import MONAD
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.calls import OnnxCalls
from mslite.ir.graph import Value

# A tuple of two copies of a tuple, over and over, would be tiny in the file and endless to walk.
MAX_TUPLE_ITEMS = 100_000
MAX_TUPLE_DEPTH = 16


@dataclass(frozen=True)
class Closure:
    graph: Message
    bound: tuple[Item, ...] = ()


@dataclass(frozen=True)
class Choice:
    """Two closures, of which a call runs one."""

    condition: Value
    branches: tuple[Closure, Closure]


def leaves(item: Item, depth: int = 0) -> list[Item]:
    if isinstance(item, Closure):
        item = item.bound
    if not isinstance(item, tuple):
        return [item]
    found: list[Item] = []
    for element in item:
        found += leaves(element, depth + 1)
        if depth >= MAX_TUPLE_DEPTH or len(found) > MAX_TUPLE_ITEMS:
            raise NodeError("a tuple is too large, or nested too deeply")
    return found or [None]


def is_data(item: Item) -> bool:
    return item is not None and item is not MONAD


@primitive(
    "Load",
    "Depend",
    "Identity",
    "identity",
    "StopGradient",
    "stop_gradient",
    "Contiguous",
    "TensorMove",
    "Clone",
)
def first(op: OnnxCalls, x: Item, *after: Item) -> Item:
    """Order matters only between writes, and no primitive that writes is supported."""
    return x


@primitive("UpdateState", "Print")
def token(op: OnnxCalls, *inputs: Item) -> Item:
    return MONAD


@primitive("MakeTuple", "make_tuple", "MakeList", "make_list")
def make_tuple(op: OnnxCalls, *items: Item) -> tuple[Item, ...]:
    leaves(items)
    return items


@primitive("TupleGetItem", "tuple_getitem", "ListGetItem", "list_getitem", "RealTupleGetItem")
def get_item(op: OnnxCalls, items: tuple[Item, ...], index: Item) -> Item:
    if not -len(items) <= integer(index) < len(items):
        raise NodeError(f"output {integer(index)} of the node that it reads is not supported")
    return items[integer(index)]


@primitive("Partial")
def bind(op: OnnxCalls, closure: Closure, *bound: Item) -> Closure:
    return Closure(closure.graph, make_tuple(op, *closure.bound, *bound))


@primitive("Switch")
def switch(op: OnnxCalls, condition: Item, chosen: Item, otherwise: Item) -> Item:
    flag = op.build.cast(tensor(op, condition), DType.BOOL)
    if known := flag.type.known_integers():
        return chosen if known[0] else otherwise
    if isinstance(chosen, Closure) and isinstance(otherwise, Closure):
        return Choice(flag, (chosen, otherwise))
    return op.Where(flag, tensor(op, chosen), tensor(op, otherwise))


@primitive("Cast", "ScalarCast", "ScalarToTensor", "TupleToTensor", "ListToTensor", "TupleToArray")
def cast(op: OnnxCalls, x: Item, dtype: Item = None) -> Value:
    return tensor(op, x, dtype)


@primitive("TensorToScalar")
def tensor_to_scalar(op: OnnxCalls, x: Value) -> Value:
    return op.build.reshape(x, ())


@primitive("TensorToTuple", "TensorToList")
def tensor_to_tuple(op: OnnxCalls, x: Value) -> tuple[Item, ...]:
    if not x.dtype.is_integer:
        raise NodeError("only integers are supported")
    return tuple(elements(op, x))


@primitive("Shape")
def shape(op: OnnxCalls, x: Value) -> tuple[Item, ...]:
    return tuple(elements(op, op.Shape(x)))
