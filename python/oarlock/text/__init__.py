"""Text data sets and Viterbi decoding, as in `paddle.text`."""

from oarlock._missing import explain_missing
from oarlock._trace.dispatch import let_take_arrays
from oarlock.text import datasets as datasets
from oarlock.text._viterbi import ViterbiDecoder, viterbi_decode
from oarlock.text.datasets import Imdb, UCIHousing

__all__ = ["Imdb", "UCIHousing", "ViterbiDecoder", "viterbi_decode"]

let_take_arrays(globals(), [__name__])
explain_missing(__name__)
