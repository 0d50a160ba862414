"""Image classifiers. Their parameters have Paddle's names, so its published weights load.

With `num_classes=0` a model has no head, and with `with_pool=False` no last pooling.
"""

from oarlock._missing import explain_missing
from oarlock.vision.models import lenet, mobilenetv1, mobilenetv2, mobilenetv3, resnet, vgg
from oarlock.vision.models.lenet import *
from oarlock.vision.models.mobilenetv1 import *
from oarlock.vision.models.mobilenetv2 import *
from oarlock.vision.models.mobilenetv3 import *
from oarlock.vision.models.resnet import *
from oarlock.vision.models.vgg import *

__all__ = []
__all__ += lenet.__all__
__all__ += mobilenetv1.__all__
__all__ += mobilenetv2.__all__
__all__ += mobilenetv3.__all__
__all__ += resnet.__all__
__all__ += vgg.__all__

explain_missing(__name__)
