"""Names for the NumPy array types that most packages use."""

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]  # a colour picture, a grey picture, or a mask in which 255 means yes
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
