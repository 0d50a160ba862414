"""Measures of a classifier."""

from oarlock._missing import explain_missing
from oarlock.metric._in_program import accuracy
from oarlock.metric._running import Accuracy, Auc, Metric, Precision, Recall

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]

explain_missing(__name__)
