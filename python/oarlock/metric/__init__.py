"""Measures of a classifier."""

from oarlock._missing import explain_missing
from oarlock._trace.dispatch import let_take_arrays
from oarlock.metric._in_program import accuracy
from oarlock.metric._running import Accuracy, Auc, Metric, Precision, Recall

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]

let_take_arrays(globals(), [__name__])
explain_missing(__name__)
