"""A `torch.nn.Module` to an ONNX file, by torch's own exporter. Only this file imports torch."""

import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mslite.converter.agreement import relative_error
from mslite.converter.input_shapes import Shapes, check_input_names, input_shape
from mslite.errors import CheckError, Error
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model

Tensors: TypeAlias = dict[str, Any]

_OPSET = 18
_INSTALL = "pip install onnxscript, which lets torch use its newer exporter"
# Of the largest output. Two runtimes round differently in every layer.
_TOLERANCE, _FLOAT16_TOLERANCE = 1e-3, 2e-2


def is_module(model: object) -> bool:
    # Whoever holds a module has imported torch already.
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


class ExampleCall:
    """A module with arguments. Their tensors become inputs, and the rest stays as it is."""

    def __init__(self, module: Any, example_inputs: Any, shapes: Shapes) -> None:
        if example_inputs is None:
            raise Error("a torch.nn.Module is traced on an example", "pass example_inputs")
        self._module = module
        self._by_keyword = isinstance(example_inputs, Mapping)
        if not self._by_keyword:
            listed = example_inputs if isinstance(example_inputs, tuple) else (example_inputs,)
            example_inputs = dict(zip(_parameter_names(module, len(listed)), listed, strict=True))
        self._arguments = _map_tensors(example_inputs, "", lambda name, tensor: tensor)
        self._inputs = _tensors_in(self._arguments)
        check_input_names(shapes, self._inputs)
        for name, x in self._inputs.items():
            input_shape(name, x.shape, shapes)  # A size that is given must be the example's.
        self._dynamic = {
            name: [axis for axis, size in enumerate(shapes.get(name, ())) if size < 0]
            for name in self._inputs
        }

    def export(self, folder: Path) -> Path:
        """Weights past protobuf's 2 GB go to more files in `folder`."""
        outputs, path = list(self._expected(self._inputs)), folder / "module.onnx"
        failures = []
        for options in _exporters(self._dynamic):
            try:
                self._export(path, outputs, options)
                return path
            except Exception as error:  # The exporters have no common class of errors.
                failures.append(error)
        raise Error(
            f"torch cannot export the module: {failures[0]}",
            None if _has_newer_exporter() else _INSTALL,
        ) from failures[0]

    def check(self, model: Model) -> None:
        """The conversion's own check starts from the exported file, so it misses a wrong export."""
        remedy = "look for code in forward that torch's ONNX export cannot trace"
        self._compare(model, self._inputs, "on the example inputs", remedy)
        if not any(self._dynamic.values()):
            return
        # The tracer can turn a size into a constant, which only another size shows.
        doubled = {
            name: x.repeat([1 + (axis in self._dynamic[name]) for axis in range(x.ndim)])
            for name, x in self._inputs.items()
        }
        try:
            self._expected(doubled)
        except Error:
            return  # The module itself does not take these sizes.
        remedy = f"keep fewer axes dynamic{'' if _has_newer_exporter() else f', or {_INSTALL}'}"
        self._compare(model, doubled, "when the dynamic sizes are doubled", remedy)

    def _compare(self, model: Model, inputs: Tensors, when: str, remedy: str) -> None:
        try:
            with Interpreter(model) as interpreter:
                # The exporter drops the inputs that no output needs.
                interpreter.reset({p.name: _array(inputs[p.name]) for p in interpreter._states})
                found = interpreter.run(
                    {p.name: _array(inputs[p.name]) for p in interpreter.inputs}
                )
        except Error as error:
            cause = str(error).partition("\n")[0]
            raise CheckError(f"the exported module fails {when}: {cause}", remedy) from None
        for name, expected in self._expected(inputs).items():
            # An output that feeds a state is hidden, and rounding may move an index anywhere.
            if name not in found or expected.dtype.kind != "f":
                continue
            distance = relative_error(found[name], expected)
            allowed = _FLOAT16_TOLERANCE if expected.dtype == np.float16 else _TOLERANCE
            # A random output differs even from itself.
            if distance > allowed and np.array_equal(self._expected(inputs)[name], expected, True):
                raise CheckError(
                    f"output '{name}' differs from the module's by {distance:.2g} of its largest "
                    f"value {when}",
                    remedy,
                )

    def _forward(self, *tensors: Any) -> Tensors:
        remaining = (x.clone() for x in tensors)  # `forward` may write to its arguments.
        arguments = _map_tensors(self._arguments, "", lambda name, example: next(remaining))
        result = (
            self._module(**arguments) if self._by_keyword else self._module(*arguments.values())
        )
        if isinstance(result, Mapping):
            outputs = _tensors_in(result)
        else:
            outputs = _tensors_in(
                result if isinstance(result, tuple | list) else [result], "output"
            )
        # ONNX has one set of names for inputs and outputs.
        return {
            f"output_{name}" if name in self._inputs else name: y for name, y in outputs.items()
        }

    def _expected(self, inputs: Tensors) -> dict[str, Array]:
        try:
            with _evaluating(self._module):
                outputs = self._forward(*inputs.values())
            arrays = {name: _array(y) for name, y in outputs.items()}
        except Exception as error:
            raise Error(f"the module fails on the example inputs: {error}") from error
        if not arrays:
            raise Error("the module returns no tensor")
        return arrays

    def _export(self, path: Path, outputs: list[str], options: dict[str, Any]) -> None:
        import torch

        flat = torch.nn.Module()
        flat.module, flat.training = self._module, False
        flat.forward = lambda *tensors: tuple(self._forward(*tensors).values())
        with _evaluating(self._module), warnings.catch_warnings():
            # Only the tracer's warnings about the user's own code are of use to the user.
            warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module=r"torch\.")
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.simplefilter("ignore", FutureWarning)
            torch.onnx.export(
                # TorchScript is a graph already, and cannot be traced again.
                self._module if isinstance(self._module, torch.jit.ScriptModule) else flat,
                tuple(x.detach() for x in self._inputs.values()),
                str(path),
                input_names=list(self._inputs),
                output_names=outputs,
                opset_version=_OPSET,
                verbose=False,
                **options,
            )


def _has_newer_exporter() -> bool:
    return importlib.util.find_spec("onnxscript") is not None


def _exporters(dynamic: dict[str, list[int]]) -> list[dict[str, Any]]:
    """The options of each exporter, in the order to try them."""
    import torch

    named = {name: {axis: f"{name}_{axis}" for axis in axes} for name, axes in dynamic.items()}
    tracer = {"dynamo": False, "dynamic_axes": named}
    if not _has_newer_exporter():
        return [tracer]
    marked = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic.values())
    newer = {"dynamo": True, "dynamic_shapes": (marked,)}
    # The tracer is much quicker, but less reliable with dynamic sizes.
    return [newer, tracer] if any(dynamic.values()) else [tracer, newer]


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    import torch

    modes = [(part, part.training) for part in module.modules()]
    was_fused = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)  # Fused transformer layers do not export.
        module.eval()
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
        module.train(modes[0][1])  # A module may do more in `train` than set its flag.
        for part, mode in modes:
            part.training = mode


def _parameter_names(module: Any, count: int) -> list[str]:
    if hasattr(module.forward, "schema"):  # TorchScript's methods have this, and no signature.
        names = [argument.name for argument in module.forward.schema.arguments[1:]]
    else:
        parameters = inspect.signature(module.forward).parameters.values()
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    return names[:count] + [f"input_{index}" for index in range(len(names), count)]


def _map_tensors(item: Any, name: str, function: Callable[[str, Any], Any]) -> Any:
    """`item`, with each tensor in it replaced. A tensor's name is the path that leads to it."""
    import torch

    def inner(key: object, element: Any) -> Any:
        return _map_tensors(element, f"{name}_{key}" if name else str(key), function)

    if isinstance(item, Mapping):
        return {key: inner(key, element) for key, element in item.items()}
    if isinstance(item, tuple | list):
        elements = [inner(*pair) for pair in enumerate(item)]
        return item._make(elements) if hasattr(item, "_make") else type(item)(elements)
    if isinstance(item, np.ndarray):
        item = torch.tensor(item)
    return function(name, item) if isinstance(item, torch.Tensor) else item


def _tensors_in(item: Any, name: str = "") -> Tensors:
    found: Tensors = {}
    _map_tensors(item, name, found.setdefault)
    return found


def _array(tensor: Any) -> Array:
    return np.asarray(tensor.detach().cpu().numpy())
