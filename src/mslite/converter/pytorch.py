"""A `torch.nn.Module` to an ONNX file, by torch's own exporter. Only this file imports torch."""

import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mslite.converter.input_shapes import Shapes, check_input_names, input_shape
from mslite.converter.verify import relative_error
from mslite.errors import CheckError, Error
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model

_OPSET = 18
# Of the largest output. Two runtimes round differently in every layer.
_TOLERANCE, _FLOAT16_TOLERANCE = 1e-3, 2e-2


def is_module(model: object) -> bool:
    # Whoever holds a module has imported torch already.
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


class ExampleCall:
    """A module with arguments. Their tensors become inputs, and the rest stays as it is."""

    def __init__(self, module: Any, example_inputs: Any) -> None:
        if example_inputs is None:
            raise Error("a torch.nn.Module is traced on an example", "pass example_inputs")
        self._module = module
        self._by_keyword = isinstance(example_inputs, Mapping)
        if not self._by_keyword:
            listed = example_inputs if isinstance(example_inputs, tuple) else (example_inputs,)
            example_inputs = dict(zip(_parameter_names(module, len(listed)), listed, strict=True))
        self._arguments = _map_tensors(example_inputs, "", lambda name, tensor: tensor)
        self._inputs = _tensors_in(self._arguments)

    def export(self, folder: Path, shapes: Shapes) -> Path:
        """Weights past protobuf's 2 GB go to more files in `folder`."""
        check_input_names(shapes, self._inputs)
        for name, x in self._inputs.items():
            input_shape(name, x.shape, shapes)  # A size that is given must be the example's.
        dynamic = {
            name: [axis for axis, size in enumerate(shapes.get(name, ())) if size < 0]
            for name in self._inputs
        }
        outputs, path = list(self._expected()), folder / "module.onnx"
        failures = []
        for options in _exporters(dynamic):
            try:
                self._export(path, outputs, options)
                return path
            except Exception as error:  # The exporters have no common class of errors.
                failures.append(error)
        remedy = "pip install onnxscript, which torch's newer exporter needs"
        raise Error(
            f"torch cannot export the module: {failures[-1]}",
            remedy if len(failures) == 1 else None,
        ) from failures[-1]

    def check(self, model: Model) -> None:
        """The conversion's own check starts from the exported file, so it misses a wrong export."""
        with Interpreter(model) as interpreter:
            # The exporter drops the inputs that no output needs.
            names = [port.name for port in interpreter.inputs]
            interpreter.reset({p.name: _array(self._inputs[p.name]) for p in interpreter._states})
            found = interpreter.run({name: _array(self._inputs[name]) for name in names})
        for name, expected in self._expected().items():
            if name not in found:  # It feeds a state.
                continue
            error = relative_error(found[name], expected)
            allowed = _FLOAT16_TOLERANCE if expected.dtype == np.float16 else _TOLERANCE
            # Rounding may move an index anywhere, and a random output differs from itself.
            if error > allowed and expected.dtype.kind == "f" and self._repeats(name, expected):
                raise CheckError(
                    f"output '{name}' differs from the module's by {error:.2g} of its largest "
                    "value on the example inputs",
                    "look for code in forward that torch's ONNX export cannot trace",
                )

    def _repeats(self, name: str, expected: Array) -> bool:
        return np.array_equal(self._expected()[name], expected, equal_nan=True)

    def _forward(self, *tensors: Any) -> dict[str, Any]:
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

    def _expected(self) -> dict[str, Array]:
        try:
            with _evaluating(self._module):
                outputs = self._forward(*self._inputs.values())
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
                flat,
                tuple(x.detach() for x in self._inputs.values()),
                str(path),
                input_names=list(self._inputs),
                output_names=outputs,
                opset_version=_OPSET,
                verbose=False,
                **options,
            )


def _exporters(dynamic: dict[str, list[int]]) -> Iterator[dict[str, Any]]:
    """The options of each exporter to try. The tracer is quicker, and needs nothing but torch."""
    import torch

    named = {name: {axis: f"{name}_{axis}" for axis in axes} for name, axes in dynamic.items()}
    yield {"dynamo": False, "dynamic_axes": named}
    if importlib.util.find_spec("onnxscript"):
        marked = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic.values())
        yield {"dynamo": True, "dynamic_shapes": (marked,)}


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
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):  # TorchScript's methods have no signature.
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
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


def _tensors_in(item: Any, name: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    _map_tensors(item, name, found.setdefault)
    return found


def _array(tensor: Any) -> Array:
    return np.asarray(tensor.detach().cpu().numpy())
