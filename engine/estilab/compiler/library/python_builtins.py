"""Uses of Python's own functions that Numba lacks."""

import numpy as np
from numba import types

from estilab.compiler.options import compiled_form

compiled_form(abs)(lambda x: (lambda x: np.abs(x)) if isinstance(x, types.Array) else None)
compiled_form(float)(lambda x: (lambda x: x * 1.0) if isinstance(x, types.Boolean) else None)
