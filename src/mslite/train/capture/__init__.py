"""Reads a function's source, so that control flow that depends on tensors can join a graph.

Before it runs: `source` finds its syntax tree, `statements` and `expressions` rewrite that into
calls of `runtime`, and `functions` compiles it. While it runs: `frame` and `loops` follow its
control flow, `merging` and `subgraphs` make the nodes, `effects` refuses what a graph cannot do,
and `guards` notes what would make the graph stale.
"""

from mslite.train.capture.functions import captured

__all__ = ["captured"]
