"""Run each group of like nodes as one array operation on a vector, in the order of recording."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtape_primitives.numerics.dual import stored
from jaxtape_primitives.numerics.products import matmul
from jaxtape_primitives.registry.elementary import MULTIPLY

from ..tape.call import Call, split
from ..tape.graph import OUTPUT, VARIABLE, Graph
from .grouping import LITERAL, group
from .indexing import Positions, taker
from .loop import Loop
from .operations import LINEAR, LOOP, embed, evaluate

_MOST_REMADE = 3
_FEW_TERMS = 8  # sums up to this long are written out, so that they fuse with their neighbours


class State(list[Any]):
    """During one run: the value of each group so far."""

    def __init__(self, arguments: Sequence[Array], dtype: Any):
        super().__init__()
        self.arguments = arguments
        self.dtype = dtype


Step = Callable[[State], Any]


class Plan:
    """A graph as a short list of array operations."""

    def __init__(self, graph: Graph, groups: list[list[int]]):
        self._graph = graph
        self._literals = np.array(graph.literals)
        self._owner = np.array(graph.table(LITERAL), np.intp)
        self._position = np.zeros_like(self._owner)
        self.tally: Counter[str] = Counter()
        self.numbers = 0  # that the groups hold
        # For a cheap function of literals and scalars, how many operations deep it is
        self._cheap_depth = [np.inf] * len(groups)
        self._steps = [self._plan(number, members) for number, members in enumerate(groups)]

    def runner(
        self, results: Sequence[Sequence[int]]
    ) -> Callable[[Sequence[Array], Any], list[Array]]:
        """A function of the arguments and a dtype, giving a vector for each list of nodes."""
        fetchers = [self._fetch_all(np.array(nodes, np.intp)) for nodes in results]

        def run(arguments: Sequence[Array], dtype: Any) -> list[Array]:
            state = State(arguments, dtype)
            for step in self._steps:
                state.append(step(state))
            return [fetch(state) for fetch in fetchers]

        return run

    def _plan(self, number: int, members: list[int]) -> Step:
        graph = self._graph
        operation, detail, count = (
            graph.operations[members[0]],
            graph.details[members[0]],
            len(members),
        )
        self._owner[members] = number
        if operation is VARIABLE or operation is OUTPUT:  # a view of an array that exists
            self._position[members] = [graph.details[i][1] for i in members]
            if operation is VARIABLE:
                return lambda state: state.arguments[detail[0]]
            calls = [graph.inputs[i][0] for i in members]
            source = int(self._owner[calls[0]])
            if isinstance(call := graph.details[calls[0]], Call):
                self._position[members] += (
                    self._position[calls] * call.signature.results[detail[0]].size
                )
            return lambda state: state[source][detail[0]].reshape(-1)

        self._position[members] = np.arange(count)
        self.tally["array operations"] += 1
        self.numbers += count
        if operation is LINEAR:
            step = self._plan_sums(members)
        else:
            inputs = np.array([graph.inputs[i] for i in members], np.intp)
            if operation is LOOP:
                return self._plan_loop(detail, inputs[0])
            if isinstance(detail, Call):
                return self._plan_calls([graph.details[i] for i in members], inputs)
            step = self._plan_elementwise(operation, inputs)
            if not operation.expensive:
                vectors = [c[0] for c in inputs.T if c[0] >= 0 and np.any(c != c[0])]
                below = (self._cheap_depth[self._owner[node]] for node in vectors)
                self._cheap_depth[number] = 1 + max(below, default=0)
        shape = (count,) if count > 1 else ()
        return lambda state: (
            y.reshape(shape) if (y := step(state)).size == count else jnp.broadcast_to(y, shape)
        )

    def _plan_elementwise(self, operation: Any, inputs: Positions) -> Step:
        fetchers = [self._fetch(column) for column in inputs.T]
        factors = self._literals[~inputs[inputs < 0]]
        if operation is MULTIPLY and len(factors) and np.all(np.abs(factors) < 1e38):
            return lambda state: fetchers[0](state) * fetchers[1](state)  # no partial is infinite
        return lambda state: evaluate(operation, *(fetch(state) for fetch in fetchers))

    def _plan_calls(self, calls: list[Call], inputs: Positions) -> Step:
        signature = calls[0].signature
        blocks = split(inputs, signature.pieces)
        shared = [bool(np.all(block == block[0])) for block in blocks]
        fetchers = [
            self._fetch_all(b[0] if same else b) for b, same in zip(blocks, shared, strict=True)
        ]
        columns = list(zip(*(call.data for call in calls), strict=True))
        equal = [all(np.array_equal(x, column[0]) for x in column) for column in columns]
        data = [
            column[0] if same else np.stack(column)
            for column, same in zip(columns, equal, strict=True)
        ]
        axes = tuple([None if same else 0 for same in flags] for flags in (shared, equal))
        leaves = (
            jax.vmap(signature.leaves, axes, axis_size=len(calls))
            if len(calls) > 1
            else signature.leaves
        )

        def step(state: State) -> list[Array]:
            arrays = [embed(x, state.dtype) for x in data]
            return [
                y.astype(state.dtype) for y in leaves([fetch(state) for fetch in fetchers], arrays)
            ]

        return step

    def _plan_loop(self, loop: Loop, inputs: Positions) -> Step:
        fetchers = [self._fetch_all(block) for block in split(inputs, loop.operands)]
        body = Plan(loop.body, group(loop.body, len(loop.body)) or [])
        run = body.runner(loop.results)
        self.tally += body.tally
        self.numbers += body.numbers * loop.length

        def step(state: State) -> list[Array]:
            dtype = state.dtype

            @jax.jit
            def advance(*args: Array) -> list[Array]:
                return [y.reshape(()) if y.size == 1 else y for y in run(args, dtype)]

            return loop.run(advance, *(fetch(state) for fetch in fetchers))

        return step

    def _plan_sums(self, members: list[int]) -> Step:
        graph, count = self._graph, len(members)
        terms = np.fromiter(
            itertools.chain.from_iterable(graph.inputs[i] for i in members), np.intp
        )
        weights = np.fromiter(
            itertools.chain.from_iterable(graph.details[i] for i in members), float
        )
        rows = np.repeat(np.arange(count), [len(graph.inputs[i]) for i in members])
        owners, parts = self._owner[terms], []
        for owner in owners[np.sort(np.unique(owners, return_index=True)[1])]:
            mine = owners == owner
            if owner == LITERAL:
                with np.errstate(all="ignore"):
                    offset = np.bincount(
                        rows[mine], weights[mine] * self._literals[~terms[mine]], count
                    )
                parts.append(_constant(offset))
            else:
                parts += self._plan_terms(rows[mine], terms[mine], weights[mine], count)
        return lambda state: sum((part(state) for part in parts[1:]), parts[0](state))

    def _plan_terms(
        self, rows: Positions, terms: Positions, weights: Any, count: int
    ) -> list[Step]:
        """Steps that add up to each row's weighted terms, all of which come from one group."""
        width = len(terms) // count
        if np.any(np.bincount(rows, minlength=count) != width):
            self.tally["ragged sums"] += 1
            ragged, segments = self._weighted(terms, weights), rows.astype(np.int32)
            return [
                lambda state: jax.ops.segment_sum(
                    jnp.broadcast_to(ragged(state), segments.shape),
                    segments,
                    count,
                    indices_are_sorted=True,
                    mode="promise_in_bounds",
                )
            ]
        terms, weights = terms.reshape(count, width), weights.reshape(count, width)
        if width <= (_FEW_TERMS if count == 1 else 3):
            return [self._weighted(terms[:, k], weights[:, k]) for k in range(width)]
        if count > 1 and (product := self._plan_product(terms, weights)):
            return [product]
        if count == 1:
            # In the group's order, and each once, the terms are usually a slice. Weights of
            # both signs stay apart, since inf - inf is NaN.
            distinct, inverse = np.unique(terms.ravel(), return_inverse=True)
            if len(distinct) == width or np.all(weights > 0) or np.all(weights < 0):
                terms, weights, width = (
                    distinct,
                    np.bincount(inverse, weights.ravel()),
                    len(distinct),
                )
        elif width <= _FEW_TERMS and np.any(np.diff(self._position[terms.ravel()]) != 1):
            return [self._weighted(terms[:, k], weights[:, k]) for k in range(width)]
        self.tally["reductions"] += 1
        block = self._weighted(terms.ravel(), weights.ravel())
        if count == 1:
            return [lambda state: jnp.broadcast_to(block(state), (width,)).sum()]

        def row_sums(state: State) -> Array:  # XLA reduces a short last axis slowly
            rows = jnp.broadcast_to(block(state), (count * width,)).reshape(count, width)
            return matmul(stored(rows), jnp.ones(width, state.dtype))

        return [row_sums]

    def _plan_product(self, terms: Positions, weights: Any) -> Step | None:
        """A matrix product, if each row of weights meets the same few rows of terms in turn."""
        count, width = terms.shape
        repeats = np.flatnonzero(np.all(terms[1:] == terms[0], 1))
        columns = int(repeats[0]) + 1 if len(repeats) else 0
        if not columns or count % columns:
            return None
        terms, weights = (x.reshape(-1, columns, width) for x in (terms, weights))
        if np.any(terms != terms[0]) or np.any(weights != weights[:, :1]):
            return None
        self.tally["matrix products"] += 1
        matrix = weights[:, 0]
        if columns == 1:
            varies = np.any(matrix != matrix[0], 0)  # an intercept needs no column
            dense, level = np.ascontiguousarray(matrix[:, varies]), matrix[0, ~varies]
            sloped, flat = (self._fetch_all(terms[0, 0, mask]) for mask in (varies, ~varies))
            return lambda state: (
                matmul(embed(dense, state.dtype), sloped(state))
                + jnp.sum(embed(level, state.dtype) * flat(state))
            )
        fetch = self._fetch_all(terms[0])
        return lambda state: matmul(embed(matrix, state.dtype), fetch(state).T).ravel()

    def _weighted(self, terms: Positions, weights: Any) -> Step:
        fetch, factor = self._fetch(terms), _constant(weights)
        return fetch if np.all(weights == 1) else lambda state: factor(state) * fetch(state)

    def _fetch_all(self, nodes: Positions) -> Step:
        """The values of an array of nodes, in its shape."""
        if not nodes.size:
            return lambda state: jnp.zeros(nodes.shape, state.dtype)
        fetch = self._fetch(nodes.ravel())
        return lambda state: (
            y.reshape(nodes.shape) if (y := fetch(state)).ndim else jnp.broadcast_to(y, nodes.shape)
        )

    def _fetch(self, nodes: Positions) -> Step:
        """The values of a vector of nodes, or one scalar if they are all the same node."""
        owners = self._owner[nodes]
        owner = int(owners[0])
        if np.any(owners != owner):
            order = np.argsort(owners, kind="stable")
            runs = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
            runs.sort(key=lambda run: run[0])
            pieces = [self._fetch_all(nodes[run]) for run in runs]
            arrange = self._taker(np.argsort(np.concatenate(runs)))
            return lambda state: arrange(jnp.concatenate([piece(state) for piece in pieces]))
        if owner == LITERAL:
            return _constant(self._literals[~nodes])
        take, gathers = taker(self._position[nodes])
        if gathers and len(nodes) > 64 and self._cheap_depth[owner] <= _MOST_REMADE:
            # Equal data merged these nodes. Computing them again costs less than a gather.
            graph = self._graph
            inputs = np.array([graph.inputs[i] for i in nodes.tolist()], np.intp)
            return self._plan_elementwise(graph.operations[nodes[0]], inputs)
        self.tally["gathers"] += gathers
        return lambda state: take(state[owner]) if state[owner].ndim else state[owner]

    def _taker(self, positions: Positions) -> Callable[[Array], Array]:
        take, gathers = taker(positions)
        self.tally["gathers"] += gathers
        return take


def _constant(numbers: Any) -> Step:
    bits = numbers.view(np.int64)
    numbers = numbers[0] if np.all(bits == bits[0]) else numbers
    return lambda state: embed(numbers, state.dtype)
