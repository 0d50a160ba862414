"""Data sets of images, from local files or a download."""

from oarlock._missing import explain_missing
from oarlock.vision.datasets import cifar, folder, mnist
from oarlock.vision.datasets.cifar import *
from oarlock.vision.datasets.folder import *
from oarlock.vision.datasets.mnist import *

__all__ = []
__all__ += cifar.__all__
__all__ += folder.__all__
__all__ += mnist.__all__

explain_missing(__name__)
