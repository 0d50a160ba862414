"""Functions that create their own parameters, and control flow."""

from oarlock._control_flow import *
from oarlock._rnn import StaticRNN as StaticRNN
from oarlock.static.nn._conv import *
from oarlock.static.nn._dense import *
from oarlock.static.nn._norm import *
