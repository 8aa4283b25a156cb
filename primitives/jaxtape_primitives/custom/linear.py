"""Linear maps in which a zero cotangent wins over an infinite or NaN partial.

They are JAX primitives because JAX cannot transpose a `where` that tests its linear argument.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .kernel import replaced

LinearMap = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]  # (residuals, vectors)


def vary_like(x: Array, *others: Array) -> Array:
    """Mark x as varying over every `shard_map` axis that one of the others varies over."""
    wanted = {axis for other in others for axis in jax.typeof(other).manual_axis_type.varying}
    extra = tuple(wanted - jax.typeof(x).manual_axis_type.varying)
    return lax.pcast(x, extra, to="varying") if extra else x


def broadcast_like(x: Array, template: Array) -> Array:
    """Give x the shape, sharding and `shard_map` variance of the template. Linear in x."""
    have, want = jax.typeof(x), jax.typeof(template)
    if (have.shape, have.sharding) != (want.shape, want.sharding):
        x = jnp.broadcast_to(x, want.shape, out_sharding=want.sharding)
    return vary_like(x, template)


def batch_first(args: Sequence[Array], dims: Sequence[int | None]) -> list[Array]:
    return [
        x if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in zip(args, dims, strict=True)
    ]


# partial * seed


def scale(partial: Array, seed: Array) -> Array:
    """`partial * seed`, but zero wherever the seed is zero. Both have the same type."""
    product: Array = _scale_p.bind(partial, seed)
    return product


def _scale_evaluate(partial: Array, seed: Array) -> Array:
    return jnp.where(seed == 0, seed, partial * seed)


def _scale_batch(args: Sequence[Array], dims: Sequence[int | None]) -> tuple[Array, int]:
    args = batch_first(args, dims)
    batched = args[1] if dims[0] is None else args[0]
    return scale(*(broadcast_like(x, batched) for x in args)), 0


def _scale_jvp_in_partial(tangent: Array, partial: Array, seed: Array) -> Array:
    return scale(tangent, seed)


def _scale_transpose(cotangent: Any, partial: Any, seed: Any) -> list[Array | None]:
    cotangent = ad.instantiate_zeros(cotangent)
    if ad.is_undefined_primal(partial):
        return [scale(cotangent, seed), None]
    return [None, scale(partial, cotangent)]


_scale_p = Primitive("jaxtape_scale")
_scale_p.def_impl(jax.jit(_scale_evaluate))
_scale_p.def_abstract_eval(lambda p, s: s.update(weak_type=p.weak_type and s.weak_type))
mlir.register_lowering(_scale_p, mlir.lower_fun(_scale_evaluate, multiple_results=False))
ad.defjvp(_scale_p, _scale_jvp_in_partial, lambda tangent, partial, _: scale(partial, tangent))
ad.primitive_transposes[_scale_p] = _scale_transpose
batching.primitive_batchers[_scale_p] = _scale_batch


# Any linear map, given with its transpose


def linear_map(
    apply: LinearMap,
    transpose: LinearMap,
    residuals: Sequence[Array],
    vectors: Sequence[Array],
    like: Sequence[Array],
) -> list[Array]:
    """`apply(residuals, vectors)`, whose results have the types of `like`.

    Each direction is traced only if it runs, so reverse mode needs nothing of the other one.
    """
    templates = [jnp.zeros_like(x) for x in like]
    sizes = len(residuals), len(vectors)
    results: list[Array] = _map_p.bind(
        *residuals, *vectors, *templates, apply=apply, transpose=transpose, sizes=sizes
    )
    return results


def _split(operands: Sequence[Any], sizes: tuple[int, int]) -> tuple[list[Any], ...]:
    """The residuals, the vectors, and templates for the results."""
    first, second = sizes[0], sum(sizes)
    return list(operands[:first]), list(operands[first:second]), list(operands[second:])


def _zero_wins(vectors: Sequence[Array], results: Sequence[Array]) -> list[Array]:
    masked = jnp.stack([jnp.all(v == 0) for v in vectors]).all()
    return [jnp.where(masked & ~jnp.isfinite(y), 0, y) for y in results]


def _map_evaluate(
    *operands: Array, apply: LinearMap, sizes: tuple[int, int], **_: Any
) -> list[Array]:
    residuals, vectors, templates = _split(operands, sizes)
    results = _zero_wins(vectors, apply(residuals, vectors))
    return [broadcast_like(y, template) for y, template in zip(results, templates, strict=True)]


def _map_jvp(operands: Sequence[Array], tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
    residuals, vectors, templates = _split(operands, params["sizes"])
    d_residuals, d_vectors, _ = _split(tangents, params["sizes"])
    terms = []
    if moving := [i for i, t in enumerate(d_residuals) if not isinstance(t, ad.Zero)]:

        def at(saved: Sequence[Array], *moved: Array) -> list[Array]:
            return _map_evaluate(*replaced(saved, moving, moved), **params)

        def push(saved: Sequence[Array], changes: Sequence[Array]) -> Any:
            return jax.jvp(functools.partial(at, saved), [saved[i] for i in moving], list(changes))[
                1
            ]

        def pull(saved: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            pulled = jax.vjp(functools.partial(at, saved), *(saved[i] for i in moving))[1](
                list(cotangents)
            )
            return _zero_wins(_split(saved, params["sizes"])[1], pulled)

        terms.append(linear_map(push, pull, operands, [d_residuals[i] for i in moving], templates))
    if not all(isinstance(t, ad.Zero) for t in d_vectors):
        moved = map(ad.instantiate_zeros, d_vectors)
        terms.append(_map_p.bind(*residuals, *moved, *templates, **params))
    total = [sum(parts[1:], parts[0]) for parts in zip(*terms or [templates], strict=True)]
    return _map_p.bind(*residuals, *vectors, *templates, **params), total


def _map_transpose(
    cotangents: Sequence[Any],
    *operands: Any,
    apply: LinearMap,
    transpose: LinearMap,
    sizes: tuple[int, int],
) -> list[Array | None]:
    residuals, vectors, templates = _split(operands, sizes)
    linear = [ad.is_undefined_primal(v) for v in vectors]
    like = [
        ad.instantiate_zeros(ad.Zero(v.aval)) if ad.is_undefined_primal(v) else v for v in vectors
    ]
    results = linear_map(
        transpose, apply, residuals, [*map(ad.instantiate_zeros, cotangents)], like
    )
    wanted = [y if is_linear else None for y, is_linear in zip(results, linear, strict=True)]
    return [*(None for _ in residuals), *wanted, *(None for _ in templates)]


def _map_batch(
    operands: Sequence[Array],
    dims: Sequence[int | None],
    *,
    apply: LinearMap,
    transpose: LinearMap,
    sizes: tuple[int, int],
) -> tuple[list[Array], list[int]]:
    residuals, _, _ = _split(batch_first(operands, dims), sizes)
    _, vectors, like = _split(jax.vmap(lambda *xs: xs, tuple(dims))(*operands), sizes)
    axes = [None if dim is None else 0 for dim in dims[: len(residuals)]]

    def batched(function: LinearMap) -> LinearMap:
        def member(residuals: Sequence[Array], vectors: Sequence[Array]) -> list[Array]:
            return _zero_wins(vectors, function(residuals, vectors))

        return lambda residuals, vectors: jax.vmap(member, (axes, 0))(list(residuals), vectors)

    return linear_map(batched(apply), batched(transpose), residuals, vectors, like), [0] * len(like)


_map_p = Primitive("jaxtape_linear_map")
_map_p.multiple_results = True
_map_p.def_impl(_map_evaluate)
_map_p.def_abstract_eval(lambda *operands, sizes, **_: _split(operands, sizes)[2])
mlir.register_lowering(_map_p, mlir.lower_fun(_map_evaluate, multiple_results=True))
ad.primitive_jvps[_map_p] = _map_jvp
ad.primitive_transposes[_map_p] = _map_transpose
batching.primitive_batchers[_map_p] = _map_batch
