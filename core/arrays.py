"""Names for the array types in signatures."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Codes = NDArray[np.int16]
"""Letters as indices into their site's alphabet, with sites along the last axis."""
