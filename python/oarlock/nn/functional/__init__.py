"""Activations, layers and losses, as functions."""

from oarlock import _missing
from oarlock._ops.distances import pdist as pdist
from oarlock._ops.matrices import diag_embed as diag_embed
from oarlock._trace import dispatch as _dispatch
from oarlock.nn.functional._activation import *
from oarlock.nn.functional._attention import *
from oarlock.nn.functional._common import *
from oarlock.nn.functional._conv import *
from oarlock.nn.functional._ctc import *
from oarlock.nn.functional._fractional import *
from oarlock.nn.functional._in_place import *
from oarlock.nn.functional._labels import *
from oarlock.nn.functional._loss import *
from oarlock.nn.functional._many_classes import *
from oarlock.nn.functional._margin_loss import *
from oarlock.nn.functional._noise import *
from oarlock.nn.functional._norm import *
from oarlock.nn.functional._pooling import *
from oarlock.nn.functional._resize import *
from oarlock.nn.functional._vision import *

_dispatch.let_take_arrays(globals(), [__name__, "oarlock._ops"])
_missing.explain_missing(__name__)
