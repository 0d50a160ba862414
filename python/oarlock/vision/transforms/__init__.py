"""Transforms of PIL images, HWC arrays and CHW tensors. They run in NumPy and Pillow."""

from oarlock._missing import explain_missing
from oarlock.vision.transforms import functional, transforms
from oarlock.vision.transforms.functional import *
from oarlock.vision.transforms.transforms import *

__all__ = []
__all__ += functional.__all__
__all__ += transforms.__all__

explain_missing(__name__)
