"""Data sets of text and tables, from local files or a download."""

from oarlock._missing import explain_missing
from oarlock.text.datasets import imdb, uci_housing
from oarlock.text.datasets.imdb import *
from oarlock.text.datasets.uci_housing import *

__all__ = []
__all__ += imdb.__all__
__all__ += uci_housing.__all__

explain_missing(__name__)
