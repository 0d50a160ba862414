"""Image transforms, models and data sets, as in `paddle.vision`."""

from oarlock._missing import explain_missing
from oarlock.vision import datasets, image, models, transforms
from oarlock.vision.datasets import *
from oarlock.vision.image import *
from oarlock.vision.models import *
from oarlock.vision.transforms import *

__all__ = []
__all__ += datasets.__all__
__all__ += image.__all__
__all__ += models.__all__
__all__ += transforms.__all__

explain_missing(__name__)
