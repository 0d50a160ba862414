"""The transforms as classes."""

from oarlock._missing import explain_missing
from oarlock.vision.transforms import _fixed, _random
from oarlock.vision.transforms._fixed import *  # noqa: F403
from oarlock.vision.transforms._random import *  # noqa: F403

__all__ = []
__all__ += _fixed.__all__
__all__ += _random.__all__

explain_missing(__name__)
