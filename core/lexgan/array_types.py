"""Type aliases for NumPy arrays, one for each dtype that the library uses."""

import numpy as np
from numpy.typing import NDArray

type Float64Array = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type Int64Array = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]
