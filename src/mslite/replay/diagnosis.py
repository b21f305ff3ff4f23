"""Says why a check failed: a kernel, a pass, a layer, or a step of the user's pipeline."""

from collections.abc import Sequence

from mslite.converter.blame import reference_results, replay_passes, wrong_kernel
from mslite.converter.pipeline import optimize
from mslite.errors import Error, quoted
from mslite.ir.file import attachments
from mslite.ir.graph import Graph
from mslite.ir.transforms.markers import drop_barriers
from mslite.lite.devices.opening import is_in_float16
from mslite.replay.array_suspects import array_suspects
from mslite.replay.checking import Result, judge
from mslite.replay.image_suspects import image_suspects
from mslite.replay.layers import (
    Summary,
    converted_graph,
    first_stray_layer,
    graph_inputs,
    named_graph,
    summarize,
)
from mslite.replay.opening import runner_of
from mslite.replay.output_suspects import output_suspects
from mslite.replay.search import Search
from mslite.samples.sample import FIRST, Arrays

_LOSSY = (
    "The model is quantized or pruned, and its kernels are right on the worst sample. If the set "
    "passes with the float model, that is the cause: convert with --quant auto or --keep-float, "
    "or with calibration samples like these, or allow more with --tolerance and --max-changed."
)


def diagnose(result: Result, originals: Sequence[Graph]) -> list[str]:
    runner, recorded = result._runner, result._set
    if found := _other_names(result) or _device_fault(result) or output_suspects(result):
        return found
    graph = converted_graph(runner)
    # A lossy model differs from its source in every layer, and no pass is to blame for that.
    is_lossy = bool(runner.attachment(attachments.TOLERANCES))
    original = named_graph(originals, runner) if originals and not is_lossy else None
    inputs = runner.feed(recorded._case(result._failing()[0]).sample.raw)
    try:
        if cause := _own_fault(graph, original, inputs):
            return [f"Cause: {cause}. This is a fault in mslite, so please report it."]
        if original and (layer := first_stray_layer(graph, inputs, _layers_of(original, inputs))):
            return [f"The first layer that differs from the source is {layer}."]
        if found := _input_suspects(result):
            return [*found, _LOSSY] if is_lossy and not found[0].startswith("Cause") else found
        if is_lossy:
            return [_LOSSY]
        if layers := recorded._head.about.get("layers"):
            first = runner.feed(recorded._case(0).sample.raw)
            if layer := first_stray_layer(graph, first, layers):
                hint = " With --source, the check also looks for a wrong pass." * (not original)
                return [f"The first layer that differs from the recorded model is {layer}.{hint}"]
    except (Error, MemoryError) as error:
        return [f"The cause could not be looked for: {error}"]
    if cause := result._rows[result._failing()[0]].difference.cause:
        return [f"The kernels are right, and no setting explains why {cause}."]
    if result._set._case(result._failing()[0]).decision is not None:
        return ["The kernels are right, so the network itself decides otherwise than stated."]
    checked = "passes and kernels" if original else "kernels"
    return [f"The {checked} are right on the worst sample, so the weights or the inputs differ."]


def _other_names(result: Result) -> list[str]:
    names = [port.name for port in result._runner.interpreter.outputs]
    if set(result._set._case(result._failing()[0]).outputs) <= {FIRST, *names}:
        return []
    return [
        f"Cause: the outputs' names. Record answers under {quoted(names)}, "
        "or as one array for the first output."
    ]


def _device_fault(result: Result) -> list[str]:
    """Every other search runs on the CPU."""
    interpreter, worst = result._runner.interpreter, result._failing()[0]
    if interpreter.device == "cpu":
        return []
    on_cpu = runner_of(interpreter.model, interpreter.threads, "cpu", result._runner.graph)
    case = result._set._case(worst)
    difference = judge(
        case, on_cpu.run(case.sample)[1], on_cpu, result._set._head.scales
    ).difference
    if difference.changed or difference.error > result._tolerances[case.tag].error:
        return []
    hint = " Leave out float16." if is_in_float16(interpreter.device) else ""
    return [f"Cause: the device '{interpreter.device}'. The worst sample passes on the CPU.{hint}"]


def _input_suspects(result: Result) -> list[str]:
    """A recorded model's settings have been compared already, so this is for a pipeline's."""
    head = result._set._head
    if "image" in result._runner.processing:
        return image_suspects(Search(result)) if head.processing is None else []
    return [] if "model" in head.about else array_suspects(Search(result))


def _layers_of(original: Graph, inputs: Arrays) -> list[Summary]:
    """Optimized too, since a layer of which one row is computed is like none of the source's."""
    arrays, forms = graph_inputs(original, inputs), (original, drop_barriers(optimize(original)))
    return [x for graph in forms for x in summarize(reference_results(graph, arrays)).values()]


def _own_fault(graph: Graph, original: Graph | None, inputs: Arrays) -> str:
    cause = replay_passes(original, graph_inputs(original, inputs))[1] if original else ""
    return cause or wrong_kernel(graph, graph_inputs(graph, inputs))
