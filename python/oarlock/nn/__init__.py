"""Layers, as in `paddle.nn`."""

from oarlock import _missing
from oarlock.nn import _paths
from oarlock.nn import functional as functional
from oarlock.nn import initializer as initializer
from oarlock.nn import utils as utils
from oarlock.nn._activation import *
from oarlock.nn._attention import *
from oarlock.nn._cells import *
from oarlock.nn._clip import *
from oarlock.nn._common import *
from oarlock.nn._containers import *
from oarlock.nn._conv import *
from oarlock.nn._decoding import *
from oarlock.nn._image import *
from oarlock.nn._layer import *
from oarlock.nn._loss import *
from oarlock.nn._norm import *
from oarlock.nn._padding import *
from oarlock.nn._recurrent import *
from oarlock.nn._spellings import *
from oarlock.nn._transformer import *

_paths.add_paths()
_missing.explain_missing(__name__)
