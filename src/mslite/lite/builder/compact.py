"""Compiles kernel modules as `aot` does, but for a microcontroller's flash.

Run as `python -m mslite.lite.builder.compact [MODULE STEM]...`.
"""

import importlib
import sys
from dataclasses import replace

import llvmlite.binding as llvm

from mslite.lite.builder import aot
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import FUNCTIONS, symbol_of
from mslite.lite.kernels.scalar import planning


def _one_task(node: Node, pieces: int, elements_per_piece: int) -> None:
    node.tasks = 1


def _all_pieces(node: Node, task: int, pieces: int) -> tuple[int, int]:
    return 0, pieces


def main(names: list[str], stems: list[str]) -> None:
    # Dividing work needs doubles and long division, which are software here, for one thread.
    for given, plain in (planning.divide_work, _one_task), (planning.share, _all_pieces):
        plain.__module__, symbol = given.__module__, symbol_of(given)
        FUNCTIONS[symbol] = replace(FUNCTIONS[symbol], body=plain)
    aot._machine()
    llvm.set_option("", "-unroll-threshold=100")  # A tile of sums still fits in registers.
    llvm.set_option("", "-disable-lsr")  # It trades pointers for counters, which then spill.
    for name in names:
        importlib.import_module(name)
    for function in FUNCTIONS.values():
        if function.body.__module__ in names and not function.inlined:
            # The least size would cost the micro kernels' inner loops a branch in each turn.
            goal = "optsize" if ".micro." in function.body.__module__ else "minsize"
            aot._lower(function).get_function(function.symbol).add_function_attribute(goal)
    aot.main(names, stems)


if __name__ == "__main__":
    main(sys.argv[1::2], sys.argv[2::2])
