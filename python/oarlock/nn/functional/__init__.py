"""Activations, layers and losses, as functions."""

from oarlock import _missing
from oarlock.nn.functional._activation import *
from oarlock.nn.functional._attention import *
from oarlock.nn.functional._common import *
from oarlock.nn.functional._conv import *
from oarlock.nn.functional._ctc import *
from oarlock.nn.functional._labels import *
from oarlock.nn.functional._loss import *
from oarlock.nn.functional._norm import *
from oarlock.nn.functional._pooling import *
from oarlock.nn.functional._resize import *

_missing.explain_missing(__name__)
