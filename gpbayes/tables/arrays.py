"""Names for the shapes of arrays."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Times = NDArray[np.datetime64]
