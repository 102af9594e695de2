"""Names for the array types that pass between stages."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Indices = NDArray[np.uint16]
Choices = NDArray[np.uint8]  # one for each locker
