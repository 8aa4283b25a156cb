"""Replay with one JAX operation for each node: the oracle for the passes."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from ..tape.call import Call, split
from ..tape.graph import OUTPUT, VARIABLE, Graph
from .operations import LINEAR, embed, evaluate


def plain_replay(graph: Graph) -> Callable[[Array], list[Array]]:
    """A function from the flat input to the outputs of an expanded graph."""

    def replay(x: Array) -> list[Array]:
        values: list[Any] = []

        def read(node: int) -> Any:
            return values[node] if node >= 0 else embed(graph.literals[~node], x.dtype)

        for operation, inputs, detail in zip(
            graph.operations, graph.inputs, graph.details, strict=True
        ):
            args = [read(i) for i in inputs]
            if operation is VARIABLE:
                values.append(x[detail[1]])
            elif operation is LINEAR:
                values.append(sum(c * term for c, term in zip(detail, args, strict=True)))
            elif operation is OUTPUT:
                values.append(args[0][detail[0]].ravel()[detail[1]])
            elif isinstance(detail, Call):
                pieces = split(jnp.array(args, x.dtype), detail.signature.pieces)
                values.append(
                    detail.signature.leaves(pieces, [embed(y, x.dtype) for y in detail.data])
                )
            else:
                values.append(evaluate(operation, *args))
        return [read(i) for i in graph.outputs]

    return replay
