"""Tools for the parameters of layers, and for their gradients."""

from oarlock import _missing
from oarlock.nn.utils._parameters import *
from oarlock.nn.utils._reparametrize import *

_missing.explain_missing(__name__)
