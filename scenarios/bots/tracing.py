"""Walks a TensorFlow function, inlining its calls, and hands each needed node to its op."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from scenarios.bots.ops import OPS
from scenarios.bots.program import Builder, Value
from scenarios.bots.xla_ops import XLA_OPS, variadic_reduce

_OPS = OPS | XLA_OPS


def trace(
    functions: Mapping[str, Any], name: str, builder: Builder, arguments: Sequence[Value]
) -> list[Value]:
    """The results of `functions[name]`. Raises NotImplementedError for an unknown operation."""
    function = functions[name]
    nodes = {node.name: node for node in function.node_def}
    parameters = [parameter.name for parameter in function.signature.input_arg]
    values = {name: [value] for name, value in zip(parameters, arguments, strict=True)}
    results = [_source(function.ret[result.name]) for result in function.signature.output_arg]
    stack = [name for name, _ in results]  # Chains of nodes are too deep for recursion.
    while stack:
        if stack[-1] in values:
            stack.pop()
            continue
        node = nodes[stack[-1]]
        sources = [_source(edge) for edge in node.input if not edge.startswith("^")]
        if missing := [name for name, _ in sources if name not in values]:
            stack += missing
        else:
            inputs = [values[name][index] for name, index in sources]
            values[node.name] = _trace_node(functions, node, builder, inputs)
    return [values[name][index] for name, index in results]


def _source(edge: str) -> tuple[str, int]:
    """An edge is `parameter` or `node:output_name:index`."""
    name, *rest = edge.split(":")
    return name, int(rest[-1]) if rest else 0


def _trace_node(
    functions: Mapping[str, Any], node: Any, builder: Builder, inputs: list[Value]
) -> list[Value]:
    if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
        return trace(functions, node.attr["f"].func.name, builder, inputs)
    if node.op == "XlaVariadicReduceV2":
        reducer = functools.partial(trace, functions, node.attr["reducer"].func.name)
        return variadic_reduce(builder, node, reducer, *inputs)
    if node.op == "IdentityN":
        return inputs
    if node.op not in _OPS:
        raise NotImplementedError(f"the operation {node.op}")
    return [_OPS[node.op](builder, node, *inputs)]
