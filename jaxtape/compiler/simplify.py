"""Passes that shrink a graph. Each returns a new one and leaves its argument alone."""

import math

from jaxtape_primitives.custom.primitive import Pointwise
from jaxtape_primitives.registry.elementary import ADD, MULTIPLY, NEGATIVE, SUBTRACT, on_floats
from jaxtape_primitives.registry.table import DOT, SUM

from ..tape.call import Call
from ..tape.graph import CONSTANT, CUSTOM, OUTPUT, Graph
from .operations import DETACH, LINEAR, SLOPE

_ADDITIVE = {ADD: (1.0, 1.0), SUBTRACT: (1.0, -1.0), NEGATIVE: (-1.0,), LINEAR: ()}


def expand(graph: Graph) -> Graph:
    """Rewrite the tape's own kinds of node as elementwise operations and sums; fold constants."""
    new, renamed, literals = Graph(graph.literals), graph.renumbering(), graph.literals

    def add_up(terms: list[int], node: int) -> int:
        if not terms:
            return literals.add(0.0)
        return new.add(LINEAR, tuple(terms), graph.origins[node], (1.0,) * len(terms))

    for node, (operation, sources) in enumerate(zip(graph.operations, graph.inputs, strict=True)):
        inputs, origin = tuple([renamed[i] for i in sources]), graph.origins[node]
        if operation.formula and graph.details[node] is None:
            if max(inputs) >= 0:
                made = new.add(operation, inputs, origin)
            else:
                made = literals.add(
                    on_floats(operation.formula, *(literals[~i] for i in inputs))[0]
                )
        elif operation is CONSTANT:
            made = inputs[0]
        elif operation in CUSTOM:
            count = len(inputs) // 2
            pairs = zip(inputs[1 : 1 + count], inputs[1 + count :], strict=True)
            slopes = [new.add(SLOPE, (x, _attached(new, p)), origin) for x, p in pairs if x >= 0]
            made = add_up([inputs[0], *slopes], node)
        elif operation is SUM and graph.details[node] is None:
            made = add_up(list(inputs), node)
        elif operation is DOT and graph.details[node] is None:
            pairs = zip(inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :], strict=True)
            made = add_up([new.add(MULTIPLY, pair, origin) for pair in pairs], node)
        elif operation is OUTPUT and _is_scalar_call(graph.details[sources[0]]):
            made = inputs[0]
            new.origins[made] |= origin
        elif _is_scalar_call(graph.details[node]):
            made = new.add(operation, inputs, origin)
        else:
            made = new.copy(graph, node, inputs)
        renamed[node] = made
    new.outputs = tuple(renamed[i] for i in graph.outputs)
    return new


def _attached(graph: Graph, node: int) -> int:
    """A slope takes no derivative in its partial, so that need not be detached."""
    return graph.inputs[node][0] if node >= 0 and graph.operations[node] is DETACH else node


def _is_scalar_call(detail: object) -> bool:
    if not isinstance(detail, Call):
        return False
    signature = detail.signature
    scalars = not any(x.shape or x.dtype for x in signature.operands)
    return (
        scalars
        and isinstance(signature.operation.function, Pointwise)
        and not signature.results[0].shape
    )


def collect_sums(graph: Graph) -> Graph:
    """Turn each chain of additions, with the constant factors of its terms, into one node.

    The nodes that it absorbs are left dead. This runs before equal nodes merge, which would
    share partial sums and break the chains.
    """
    operations, inputs, literals, uses = (
        graph.operations,
        graph.inputs,
        graph.literals,
        graph.uses(),
    )
    new = Graph(
        literals,
        list(operations),
        list(inputs),
        list(graph.details),
        list(graph.origins),
        graph.outputs,
    )
    # An `add` or `multiply` of whole arrays takes no part.
    kinds = [
        None if isinstance(d, Call) else op for op, d in zip(operations, graph.details, strict=True)
    ]
    for root in range(len(graph) - 1, -1, -1):
        if not uses[root] or kinds[root] not in _ADDITIVE:
            continue
        terms, weights, origins, pending = [], [], set(), [(root, 1.0)]
        while pending:
            node, weight = pending.pop()
            operation = kinds[node] if node >= 0 else None
            if operation in _ADDITIVE and (node == root or uses[node] == 1):
                uses[node] = 0
                origins.add(graph.origins[node])
                signs = _ADDITIVE[operation] or graph.details[node]
                pending += [(i, weight * s) for i, s in zip(inputs[node], signs, strict=True)][::-1]
                continue
            if operation is MULTIPLY:
                factor, other = sorted(inputs[node])
                if factor < 0 and math.isfinite(literals[~factor]):
                    origins.add(graph.origins[node])
                    node, weight = other, weight * literals[~factor]
            terms.append(node)
            weights.append(weight)
        if len(terms) > 2 or operations[root] is LINEAR:
            new.operations[root], new.inputs[root], new.details[root] = (
                LINEAR,
                tuple(terms),
                tuple(weights),
            )
            new.origins[root] = origins.pop() if len(origins) == 1 else frozenset().union(*origins)
    return new


def merge(graph: Graph) -> Graph:
    """Drop the nodes that no output needs, and keep one of each set of equal nodes."""
    new, renamed, uses = Graph(graph.literals), graph.renumbering(), graph.uses()
    known: dict[tuple[object, ...], int] = {}
    for node, (operation, sources, detail) in enumerate(
        zip(graph.operations, graph.inputs, graph.details, strict=True)
    ):
        if not uses[node]:
            continue
        inputs = tuple([renamed[i] for i in sources])
        swap = (
            operation.commutative and detail is None and len(inputs) == 2 and inputs[0] < inputs[1]
        )
        if isinstance(detail, Call) and not detail.data:
            detail = detail.signature
        made = renamed[node] = known.setdefault(
            (operation, inputs[::-1] if swap else inputs, detail), len(new.inputs)
        )
        if made == len(new.inputs):
            new.copy(graph, node, inputs)
        elif not graph.origins[node] <= new.origins[made]:
            new.origins[made] |= graph.origins[node]
    new.outputs = tuple(renamed[i] for i in graph.outputs)
    return new
