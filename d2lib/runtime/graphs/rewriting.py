"""Rebuild a traced graph with other operators in the place of some of its own."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import mxnet as mx
from mxnet.symbol import Symbol

from d2lib.runtime.engine.gluon_internals import apply_operator
from d2lib.runtime.engine.operators import shape_of


@dataclass(eq=False)
class Node:
    """An array of the old graph, how that graph made it, and its `symbol` in the new one."""

    operator: str  # "null" for an argument or a parameter
    options: dict[str, str]
    inputs: list["Node"]
    shape: tuple[int, ...]
    symbol: Any = None


# Gives a node's new symbol, or None to keep its operator.
Rule = Callable[[Node], Symbol | None]


def nodes_of(symbol: Symbol) -> list[dict[str, Any]]:
    """The graph's inputs and operators, each after those that it needs."""
    return json.loads(symbol.tojson())["nodes"]


def rewritten(symbol: Symbol, rule: Rule, inputs: Mapping[str, Symbol] | None = None) -> Symbol:
    """`symbol` with `rule` applied, and with `inputs` in place of the variables of those names."""
    graph, inputs = json.loads(symbol.tojson()), inputs or {}
    built: list[list[Node]] = []  # for each operator, its outputs
    shapes = _shapes(graph, inputs)
    for number, entry in enumerate(graph["nodes"]):
        name, shape = entry["op"], shapes.get((number, 0), ())
        options = {key: v for key, v in entry.get("attrs", {}).items() if not key.startswith("__")}
        sources = [built[index][output] for index, output, *_ in entry["inputs"]]
        node, new = Node(name, options, sources, shape), None
        if name == "null":
            new = inputs[entry["name"]] if inputs else mx.sym.var(entry["name"])
        elif all(part.shape and all(part.shape) for part in (node, *sources)):
            new = rule(node)
        if new is None:
            new = apply_operator(name, [source.symbol for source in sources], options)
        built.append(
            [
                replace(node, shape=shapes.get((number, output), ()), symbol=part)
                for output, part in enumerate(new)
            ]
        )
    return mx.sym.Group([built[index][output].symbol for index, output, *_ in graph["heads"]])


def _shapes(graph: dict[str, Any], inputs: Mapping[str, Symbol]) -> dict[tuple, tuple[int, ...]]:
    """By (node, output). A shape that cannot be known is empty, or has a 0."""
    uses = chain(graph["heads"], *(entry["inputs"] for entry in graph["nodes"]))
    used = sorted({(index, output) for index, output, *_ in uses})
    whole = mx.sym.load_json(json.dumps(graph | {"heads": [[*use, 0] for use in used]}))
    known = {name: shape_of(inputs[name]) for name in whole.list_inputs() if name in inputs}
    return dict(zip(used, (shape or () for shape in whole.infer_shape_partial(**known)[1])))
