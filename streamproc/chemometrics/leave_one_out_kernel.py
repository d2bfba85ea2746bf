"""The exact leave-one-out error of a Gaussian LSSVM, for a whole swarm at once.

A system of a few dozen samples is too small for LAPACK to run fast. Here the particles lie side by side in
memory, so each step of the factorisation is one vector operation over all of them.
"""

from functools import cache
from typing import Any

import numba
import numpy as np

from streamproc.chemometrics.compiling import compile_kernel, inlined, reads
from streamproc.domain.arrays import Floats

_VECTOR = 16  # particles are padded to a multiple, so that loops have no scalar tail
_MOST_LANES = 7 * _VECTOR
_LARGEST_EXPONENT = 40.0  # keeps clear of subnormal numbers, on which arithmetic is very slow

_unsigned = np.uint64


@inlined
def _four_indices(first: int, step: int) -> Any:
    return _unsigned(first), _unsigned(first + step), _unsigned(first + 2 * step), _unsigned(first + 3 * step)


@inlined
def _dot(total: Any, cells: Any, left: int, left_step: int, right: int, right_step: int, count: int) -> None:
    """For each particle, the sum of `count` products of cells, walking from `left` and from `right`."""
    lanes = len(total)
    for p in range(lanes):
        total[p] = 0.0
    for _ in range(count // 4):
        a, b, c, d = _four_indices(left, left_step)
        e, f, g, h = _four_indices(right, right_step)
        for p in range(lanes):
            total[p] += (
                cells[a, p] * cells[e, p]
                + cells[b, p] * cells[f, p]
                + cells[c, p] * cells[g, p]
                + cells[d, p] * cells[h, p]
            )
        left, right = left + 4 * left_step, right + 4 * right_step
    for _ in range(count % 4):
        for p in range(lanes):
            total[p] += cells[_unsigned(left), p] * cells[_unsigned(right), p]
        left, right = left + left_step, right + right_step


def leave_one_out_errors(similarities: Any, values: Any, ridges: Any, cells: Any, errors: Any) -> None:
    """`similarities` has a row for each entry below the kernel's diagonal, and a column for each particle.

    `cells[i * n + j]` is entry (i, j) of each particle's matrix. Rows n and n + 1 are ones and values.
    """
    n, lanes = len(values), len(errors)
    total, sums, squares = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    ones, targets = n * n, n * n + n

    # Cholesky, keeping reciprocals on the diagonal. The two extra rows come out solved.
    for i in range(n + 2):
        for j in range(min(i + 1, n)):
            _dot(total, cells, i * n, 1, j * n, 1, j)
            here, diagonal = _unsigned(i * n + j), _unsigned(j * n + j)
            if i == j:
                for p in range(lanes):
                    cells[here, p] = 1 / np.sqrt(1 + ridges[p] - total[p])
            elif i < n:
                pair = _unsigned(i * (i - 1) // 2 + j)
                for p in range(lanes):
                    total[p] = (similarities[pair, p] - total[p]) * cells[diagonal, p]
                for p in range(lanes):
                    cells[here, p] = total[p]
            else:
                for p in range(lanes):
                    cells[here, p] = ((1.0 if i == n else values[j]) - total[p]) * cells[diagonal, p]

    # The factor's inverse, in its place.
    for i in range(n):
        for j in range(i):
            _dot(total, cells, i * n + j, 1, j * n + j, n, i - j)
            for p in range(lanes):
                total[p] *= -cells[_unsigned(i * n + i), p]
            for p in range(lanes):
                cells[_unsigned(i * n + j), p] = total[p]

    mass = np.empty(lanes)
    _dot(mass, cells, ones, 1, ones, 1, n)
    _dot(total, cells, ones, 1, targets, 1, n)
    for p in range(lanes):
        errors[p] = 0.0
        for j in range(n):
            cells[targets + j, p] -= total[p] / mass[p] * cells[ones + j, p]
    for j in range(n):
        _dot(total, cells, j * n + j, n, targets + j, 1, n - j)
        _dot(sums, cells, j * n + j, n, ones + j, 1, n - j)
        _dot(squares, cells, j * n + j, n, j * n + j, n, n - j)
        for p in range(lanes):
            errors[p] += (total[p] / (squares[p] - sums[p] ** 2 / mass[p])) ** 2


@cache
def _compiled() -> Any:
    vector = reads(numba.float64, 1)
    inputs = (reads(numba.float64, 2), vector, vector)
    return compile_kernel(leave_one_out_errors, (*inputs, numba.float64[:, ::1], numba.float64[::1]))


def swarm_rmse(distances: Floats, values: Floats, penalties: Floats, widths: Floats) -> Floats:
    """The leave-one-out RMSE with the kernel `exp(-distances / width)`, for each penalty and width."""
    count = len(values)
    if distances.shape != (count, count) or penalties.shape != widths.shape:
        raise ValueError("expected a distance for each pair of samples, and a width for each penalty")
    padded = -(-len(penalties) // _VECTOR) * _VECTOR
    ridges, rates, errors = np.ones((3, padded))
    ridges[: len(penalties)], rates[: len(widths)] = 1 / penalties, 1 / widths
    pairs, values = distances[np.tri(count, k=-1, dtype=bool)], np.ascontiguousarray(values, float)
    for start in range(0, padded, _MOST_LANES):
        lanes = slice(start, start + _MOST_LANES)
        cells = np.empty(((count + 2) * count, len(errors[lanes])))
        exponents = np.multiply.outer(-pairs, rates[lanes])
        # NumPy's exp is vectorised, and numba's is not.
        similarities = np.exp(exponents.clip(-_LARGEST_EXPONENT, 0.0, out=exponents), out=exponents)
        _compiled()(similarities, values, ridges[lanes], cells, errors[lanes])
    return np.sqrt(errors[: len(penalties)] / count)
