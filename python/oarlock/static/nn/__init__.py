"""Functions that create their own parameters, and control flow."""

from oarlock import _missing
from oarlock._flow.control_flow import *
from oarlock._flow.rnn import StaticRNN as StaticRNN
from oarlock.static.nn._conv import *
from oarlock.static.nn._dense import *
from oarlock.static.nn._norm import *

_missing.explain_missing(__name__)
