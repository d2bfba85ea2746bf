"""The two steps of a generation, compiled: breeding, and the held-out error of PLS on a few channels."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from streamproc.chemometrics.compiling import compile_kernel, inlined, reads
from streamproc.domain.arrays import Floats, Indices


@inlined
def _draw_parent(costs: Any, chance: float) -> int:
    """A parent, drawn in proportion to its fitness, 1 / cost."""
    remaining = 0.0
    for cost in costs:
        remaining += chance / (cost + 1e-100)
    for parent in range(len(costs)):
        remaining -= 1 / (costs[parent] + 1e-100)
        if remaining < 0:
            return parent
    return len(costs) - 1


@inlined
def _decode(genes: Any, channels: int, chosen: Any) -> None:
    """Turn genes into channels. A channel that is already taken is replaced by the next free one."""
    bits = len(genes) // len(chosen)
    for place in range(len(chosen)):
        code = 0
        for bit in range(bits):
            code = 2 * code + genes[place * bits + bit]
        channel, earlier = (code * channels) >> bits, 0
        while earlier < place:
            if chosen[earlier] == channel:
                channel, earlier = (channel + 1) % channels, 0
            else:
                earlier += 1
        chosen[place] = channel


def breed(
    genes: Any, costs: Any, chances: Any, crossover: float, mutation: float, channels: int, chosen: Any
) -> None:
    """Replace `genes` by the next generation, and decode it into `chosen`. The best parent is kept."""
    parents, length, best = genes.copy(), genes.shape[1], 0
    for parent in range(len(costs)):
        if costs[parent] < costs[best]:
            best = parent
    for child in range(len(genes)):
        mother, father = (
            _draw_parent(costs, chances[child, length]),
            _draw_parent(costs, chances[child, length + 1]),
        )
        draw = chances[child, length + 2]
        cut = int(length * draw / crossover) if draw < crossover else length
        for bit in range(length):
            inherited = parents[mother if bit < cut else father, bit]
            genes[child, bit] = inherited != (chances[child, bit] < mutation) if child else parents[best, bit]
        _decode(genes[child], channels, chosen[child])


@inlined
def _sum_products(columns: Any, starts: Any, channels: Any, products: Any) -> None:
    """For each fold and then for all, the products of the channels, the values and a column of ones."""
    count, folds = len(channels), len(starts) - 1
    for a in range(count + 2):
        left = columns[channels[a] if a < count else len(columns) - 2 + a - count]
        for b in range(a + 1):
            right = columns[channels[b] if b < count else len(columns) - 2 + b - count]
            whole = 0.0
            for fold in range(folds):
                total = 0.0
                for row in range(np.uint64(starts[fold]), np.uint64(starts[fold + 1])):
                    total += left[row] * right[row]
                products[fold, a, b] = products[fold, b, a] = total
                whole += total
            products[folds, a, b] = products[folds, b, a] = whole


@inlined
def _add_fold_errors(held: Any, whole: Any, gram: Any, vectors: Any, squares: Any) -> None:
    """Fit PLS to the products of the other folds, and add this fold's squared error with 1, 2, ... components.

    PLS1 is the conjugate gradient method on the normal equations (Wold et al., 1984), so no step here
    depends on the number of samples.
    """
    count = len(held) - 2
    ones = count + 1
    means, residual, direction, curved, weights = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    samples, size = whole[ones, ones] - held[ones, ones], 0.0
    for a in range(ones):
        means[a] = (whole[ones, a] - held[ones, a]) / samples
    for a in range(count):
        for b in range(ones):
            gram[a, b] = whole[a, b] - held[a, b] - samples * means[a] * means[b]
        residual[a] = direction[a] = gram[a, count]
        weights[a] = 0.0
        size += residual[a] ** 2
    exhausted, weights[count] = 1e-22 * size, -1.0
    for component in range(len(squares)):
        curvature = 0.0
        for a in range(count):
            curved[a] = 0.0
            for b in range(count):
                curved[a] += gram[a, b] * direction[b]
            curvature += curved[a] * direction[a]
        if size > exhausted and curvature > 0 and component < samples - 1:
            before, size = size, 0.0
            for a in range(count):
                weights[a] += before / curvature * direction[a]
                residual[a] -= before / curvature * curved[a]
                size += residual[a] ** 2
            for a in range(count):
                direction[a] = residual[a] + size / before * direction[a]
        weights[ones] = 0.0
        for a in range(ones):
            weights[ones] -= weights[a] * means[a]
        for a in range(count + 2):
            for b in range(count + 2):
                squares[component] += weights[a] * held[a, b] * weights[b]


def held_out_errors(columns: Any, starts: Any, chosen: Any, components: int, errors: Any) -> None:
    size, folds = chosen.shape[1] + 2, len(starts) - 1
    products, gram, vectors = np.empty((folds + 1, size, size)), np.empty((size, size)), np.empty((5, size))
    squares = np.empty(min(components, size - 2))
    for individual in range(len(chosen)):
        _sum_products(columns, starts, chosen[individual], products)
        for component in range(len(squares)):
            squares[component] = 0.0
        for fold in range(folds):
            _add_fold_errors(products[fold], products[folds], gram, vectors, squares)
        least = np.inf
        for square in squares:
            least = min(least, square)
        # The floor is the rounding error of these sums, which must not decide between exact fits.
        errors[individual] = np.sqrt(max(least, 1e-13 * products[folds, size - 2, size - 2]) / starts[folds])


@cache
def breeder() -> Any:
    real, whole = numba.float64, numba.intp
    inputs = (numba.boolean[:, ::1], reads(real, 1), reads(real, 2), real, real, whole)
    return compile_kernel(breed, (*inputs, whole[:, ::1]))


@cache
def _compiled_errors() -> Any:
    inputs = (reads(numba.float64, 2), reads(numba.intp, 1), reads(numba.intp, 2), numba.intp)
    return compile_kernel(held_out_errors, (*inputs, numba.float64[::1]))


def pls_cost(
    features: Floats, values: Floats, folds: Indices, components: int
) -> Callable[[Indices], Floats]:
    """The least held-out RMSE of PLS with up to `components`, for each row of channels given to it."""
    order = np.argsort(folds, kind="stable")
    table = np.column_stack([features, values])[order]
    columns = np.ascontiguousarray(np.vstack([(table - table.mean(axis=0)).T, np.ones(len(values))]))
    starts, kernel = np.append(np.unique(folds[order], return_index=True)[1], len(values)), _compiled_errors()

    def cost(chosen: Indices) -> Floats:
        errors = np.empty(len(chosen))
        kernel(columns, starts, chosen, components, errors)
        return errors

    return cost
