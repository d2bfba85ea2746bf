"""Names for the array types that cross layers."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Absorbance = NDArray[np.float32]
Times = NDArray[np.int64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Reasons = NDArray[np.uint32]
