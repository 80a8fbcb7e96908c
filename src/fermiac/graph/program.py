"""A finished graph as plain data: hashable, picklable, and free of any values.

Constants are not part of a graph. They are captured as its last inputs, like anything else made
outside it, so two functions that differ only in their data have equal graphs and share their code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import SHORTCUTS
from fermiac.graph.nodes import (
    ELEMENTWISE,
    FLOAT,
    OPS,
    Node,
    Shape,
    Type,
    const,
    next_serial,
    placeholder,
    view,
)


class Step(NamedTuple):
    op: str
    args: tuple[int, ...]
    attrs: tuple[Any, ...]
    shape: Shape
    dtype: str


# Far quicker than a named tuple's own, and the key of cached code is the text of thousands.
Step.__repr__ = Type.__repr__ = tuple.__repr__  # type: ignore[method-assign]


class Graph(NamedTuple):
    """Values are numbered in order: the inputs, then one for each step."""

    inputs: tuple[Type, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def type_of(self, value: int) -> Type:
        if value < len(self.inputs):
            return self.inputs[value]
        step = self.steps[value - len(self.inputs)]
        return Type(step.shape, step.dtype)

    @property
    def output_types(self) -> list[Type]:
        return [self.type_of(value) for value in self.outputs]

    def all_steps(self) -> Iterable[Step]:
        """Its own steps and those of the graphs inside them."""
        for step in self.steps:
            yield step
            if step.attrs and isinstance(step.attrs[0], Graph):
                yield from step.attrs[0].all_steps()

    def __str__(self) -> str:
        def typed(value: int) -> str:
            shape, dtype = self.type_of(value)
            return f"v{value}: {dtype}{list(shape) if shape else ''}"

        lines = [f"graph({', '.join(map(typed, range(len(self.inputs))))}):"]
        for value, step in enumerate(self.steps, len(self.inputs)):
            shown = [f"v{arg}" for arg in step.args]
            shown += [repr(attr) for attr in step.attrs if not isinstance(attr, Graph)]
            lines.append(f"  {typed(value)} = {step.op}({', '.join(shown)})")
            for body in (attr for attr in step.attrs if isinstance(attr, Graph)):
                lines += ["    " + line for line in str(body).splitlines()]
        return "\n".join([*lines, "  return " + ", ".join(f"v{v}" for v in self.outputs)])


def ancestors(
    outputs: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False
) -> list[Node]:
    """The outputs and all that they need, oldest first, not looking behind nodes that `stop`."""
    seen = set(outputs)
    pending = list(seen)
    while pending:
        node = pending.pop()
        if not stop(node):
            for arg in node.args:
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
    return sorted(seen, key=lambda node: node.serial)


def close(
    inputs: Sequence[Node], outputs: Sequence[Node], outside: Callable[[Node], bool]
) -> tuple[Graph, list[Node]]:
    """The graph from inputs to outputs, and the nodes that it captures as further inputs.

    Unused steps are left out, and repeated ones are done once.
    """
    number = {node: value for value, node in enumerate(inputs)}
    captured: list[Node] = []
    inner: list[Node] = []
    by_identity: dict[Any, int] = {}
    for node in ancestors(outputs, lambda node: node in number or outside(node)):
        if node in number:
            continue
        if node.op != "const" and not outside(node):
            inner.append(node)
            continue
        identity = _identity(node)
        if identity not in by_identity:
            by_identity[identity] = len(inputs) + len(captured)
            captured.append(node)
        number[node] = by_identity[identity]
    steps: dict[Step, int] = {}
    first = len(inputs) + len(captured)
    for node in inner:
        if node.op == "input":
            raise ValueError("a traced value was used outside the loop or function that made it")
        # Each empty array is a buffer of its own, to be filled in place.
        attrs = (len(steps),) if node.op == "empty" else node.attrs
        step = Step(
            node.op, tuple([number[arg] for arg in node.args]), attrs, node.shape, node.dtype
        )
        number[node] = steps.setdefault(step, first + len(steps))
    types = tuple(node.type for node in (*inputs, *captured))
    return Graph(types, tuple(steps), tuple(number[node] for node in outputs)), captured


def _identity(node: Node) -> Any:
    """Equal constants are merged, except float scalars: those may be data, equal by chance."""
    if node.op != "const":
        return node
    value = node.attrs[0]
    if node.dtype == FLOAT and not node.shape:
        return node
    return (node.type, value.tobytes()) if value.size <= 10_000 else id(value)


Body = Callable[..., Sequence[Node]]


def trace(function: Body, types: Iterable[Type]) -> tuple[Graph, list[Node]]:
    """`close` over what `function` does to placeholders; older nodes are captured."""
    start = next_serial()
    inputs = [placeholder(*type) for type in types]
    return close(inputs, function(*inputs), lambda node: node.serial < start)


def replay(step: Step, args: Iterable[Node]) -> Node:
    if step.op == "literal":
        return const(literal_value(step), step.dtype)
    return Node(step.op, tuple(args), step.attrs, step.shape, step.dtype)


def inline(graph: Graph, args: Sequence[Node]) -> list[Node]:
    """The graph's outputs as nodes, given all its inputs."""
    values = list(args)
    for step in graph.steps:
        values.append(replay(step, [values[arg] for arg in step.args]))
    return [values[output] for output in graph.outputs]


def freeze(inputs: Sequence[Node], outputs: Sequence[Node]) -> tuple[Graph, list[NDArray[Any]]]:
    """A graph that holds for any data, and the arrays to pass after `inputs` for this data.

    The float scalars travel together in one vector. Integers stay in the graph as `literal` steps,
    since they are mostly positions and counts that go with the shapes.
    """
    graph, constants = close(inputs, outputs, lambda node: False)
    floats = [node for node in constants if node.type == ((), FLOAT)]
    arrays = [node for node in constants if node.shape]
    data = [np.array([node.attrs[0] for node in floats] or [0.0]), *(a.attrs[0] for a in arrays)]
    slots = [placeholder(data[0].shape), *(placeholder(*node.type) for node in arrays)]
    replacement = dict(zip(arrays, slots[1:], strict=True))
    replacement.update({node: view(slots[0], (), (), i) for i, node in enumerate(floats)})
    results = inline(graph, [*inputs, *(replacement.get(node, node) for node in constants)])
    return seal([*inputs, *slots], results)[0], data


def seal(
    inputs: Sequence[Node], outputs: Sequence[Node], arrays_too: bool = False
) -> tuple[Graph, list[NDArray[Any]]]:
    """A graph with its scalar constants written in as literals, and its array constants."""
    graph, constants = close(inputs, outputs, lambda node: False)
    passed = [node for node in constants if node.shape and not arrays_too]
    written = [node for node in constants if not node.shape or arrays_too]
    place = {node: value for value, node in enumerate([*passed, *written], len(inputs))}
    moved = {value: place[node] for value, node in enumerate(constants, len(inputs))}
    steps = [Step("literal", (), (node.attrs[0].tobytes(),), *node.type) for node in written]
    steps += [
        Step(op, tuple([moved.get(arg, arg) for arg in args]), attrs, shape, dtype)
        for op, args, attrs, shape, dtype in graph.steps
    ]
    types = tuple(node.type for node in (*inputs, *passed))
    sealed = Graph(types, tuple(steps), tuple(moved.get(v, v) for v in graph.outputs))
    return sealed, [node.attrs[0] for node in passed]


def literal_value(step: Step) -> NDArray[Any]:
    return np.frombuffer(step.attrs[0], step.dtype).reshape(step.shape)


def cost(graph: Graph, unknown: float = 30) -> float:
    """A rough count of one run's arithmetic, with `unknown` passes of a loop of computed length."""
    total = 0.0
    for step in graph.steps:
        if step.op == "call" and hasattr(step.attrs[-1], "cost"):  # a solver that knows its own
            total += step.attrs[-1].cost
        elif step.op in ("scan", "while", "when", "call"):
            passes = 1 if step.op in ("when", "call") else unknown
            length = step.args[0] - len(graph.inputs)
            if step.op == "scan" and length >= 0 and graph.steps[length].op == "literal":
                passes = int(literal_value(graph.steps[length]))
            total += passes * cost(step.attrs[0], unknown) if passes else 0
        elif step.op in ELEMENTWISE:
            entry = ELEMENTWISE[SHORTCUTS[step.op].quick if step.op in SHORTCUTS else step.op]
            total += math.prod(step.shape) * (20 if callable(entry.code) else 1)
        elif step.op not in ("view", "literal", "result", "empty"):
            read = [
                graph.type_of(arg).shape for arg in step.args[step.op in ("update", "scatter") :]
            ]
            size = max(map(math.prod, read), default=1)
            cubic = step.op != "concatenate" and step.op in OPS and OPS[step.op].expand is not None
            each = min(step.shape, default=1) if cubic else 1
            total += size * (4 * step.shape[2].bit_length() if step.op == "fourier" else each)
    return total
