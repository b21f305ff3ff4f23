"""Whatever the passes make of a random model computes what the unoptimized graph does."""

import pytest
from converter.checks import assert_same
from converter.random_models import random_model

import mslite
from mslite.converter.onnx import import_onnx
from mslite.ir.evaluate import evaluate
from mslite.lite import Interpreter


@pytest.mark.filterwarnings("ignore:the conversion was not checked")
@pytest.mark.parametrize("seed", range(60))
def test_converted_model_matches_the_unoptimized_reference(seed):
    model, input_sets = random_model(seed)
    graph = import_onnx(model, None, {})
    names = [port.name for port in graph.outputs]
    with Interpreter(mslite.convert(model), threads=1) as interpreter:
        for inputs in input_sets:
            expected = evaluate(graph, list(inputs.values()))
            assert_same(interpreter.run(inputs), dict(zip(names, expected, strict=True)))
