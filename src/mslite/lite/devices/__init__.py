"""Runs a model on a back end other than the CPU's. docs/backends.md says how to write one."""

from mslite.ir.graph import Graph, Node, Value
from mslite.lite.devices.backend import Backend, Request

__all__ = ["Backend", "Graph", "Node", "Request", "Value"]
