"""The transforms as functions of a PIL image, an HWC array or a CHW tensor."""

from oarlock._missing import explain_missing
from oarlock.vision.transforms import _colour, _geometry
from oarlock.vision.transforms._colour import *  # noqa: F403
from oarlock.vision.transforms._geometry import *  # noqa: F403

__all__ = []
__all__ += _colour.__all__
__all__ += _geometry.__all__

explain_missing(__name__)
