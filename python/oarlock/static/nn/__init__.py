"""Functions that create their own parameters, and control flow."""

from oarlock import _missing
from oarlock._flow.control_flow import *
from oarlock._flow.host import py_func as py_func
from oarlock._flow.rnn import StaticRNN as StaticRNN
from oarlock._trace import dispatch as _dispatch
from oarlock.static.nn._conv import *
from oarlock.static.nn._dense import *
from oarlock.static.nn._norm import *

_dispatch.let_take_arrays(globals(), ["oarlock._flow.control_flow"])
_missing.explain_missing(__name__)
