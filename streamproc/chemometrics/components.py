"""Principal component analysis of centred spectra."""

import numpy as np

from streamproc.domain.arrays import Floats


def principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """The directions in which centred rows vary, a row each and largest first, and their variances."""
    count, channels = centred.shape
    # The smaller Gram matrix is several times quicker than an SVD, and exact enough above the cut below.
    wide = count < channels
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    real = np.flatnonzero(squares > max(1e-12 * squares[-1], 0.0))[::-1]
    squares, axes = squares[real], vectors[:, real].T
    if wide:
        axes = axes @ centred / np.sqrt(squares)[:, None]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return axes * signs[:, None], squares / max(count - 1, 1)
