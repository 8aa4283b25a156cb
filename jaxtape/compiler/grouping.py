"""Find the groups of like nodes.

Nodes are alike if they apply the same operation to inputs that are alike. Groups can run in
the order in which they first appear.
"""

from typing import Any

from ..tape.graph import OUTPUT, VARIABLE, Graph
from .operations import LINEAR, LOOP

LITERAL = -1  # the group of every literal
_MOST_HUBS = 8


def group(graph: Graph, limit: int) -> list[list[int]] | None:
    """The groups of like nodes, or None if there are more than `limit`."""
    groups = _group(graph, limit, set())
    hubs = {hub for members in groups or [] for hub in _hubs(graph, members)}
    return (hubs and _group(graph, limit, hubs)) or groups


def _hubs(graph: Graph, members: list[int]) -> set[int]:
    """The few nodes that a large group combines with data, such as a mixture's means.

    The users of each are better off as a group of their own, in which it is a scalar.
    """
    if len(members) < 256 or graph.details[members[0]] is not None:
        return set()
    sources = {i for node in members for i in graph.inputs[node] if i >= 0}
    return sources if len(graph.inputs[members[0]]) < len(sources) <= _MOST_HUBS else set()


def _group(graph: Graph, limit: int, hubs: set[int]) -> list[list[int]] | None:
    groups: list[list[int]] = []
    known: dict[tuple[Any, ...], int] = {}
    owner, seen_as = graph.table(LITERAL), graph.table(LITERAL)
    for node, (operation, inputs, detail) in enumerate(
        zip(graph.operations, graph.inputs, graph.details, strict=True)
    ):
        key: tuple[Any, ...]
        if detail is None:
            key = (operation, *[seen_as[i] for i in inputs])
        elif operation is LINEAR:
            key = (operation, frozenset([owner[i] for i in inputs if i >= 0]))
        elif operation is VARIABLE or operation is OUTPUT:
            key = (operation, detail[0], *[owner[i] for i in inputs])
        elif operation is LOOP:
            key = (operation, node)
        else:
            key = (detail.signature, frozenset([owner[i] for i in inputs]))
        number = owner[node] = known.setdefault(key, len(groups))
        seen_as[node] = -2 - node if node in hubs else number
        if number == len(groups):
            if number == limit:
                return None
            groups.append([])
        groups[number].append(node)
    return groups
