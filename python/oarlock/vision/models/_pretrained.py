"""The weights that Paddle publishes, which were trained on ImageNet."""

from __future__ import annotations

import warnings
from typing import TypeVar

from oarlock._formats.objects import load
from oarlock.nn import Layer
from oarlock.utils.download import get_weights_path_from_url

_Model = TypeVar("_Model", bound=Layer)

URL_PREFIX = "https://paddle-hapi.bj.bcebos.com/models/"
# By the stem of the file's name.
CHECKSUMS = {
    "mobilenetv1_1.0": "3033ab1975b1670bef51545feb65fc45",
    "mobilenet_v2_x1.0": "0340af0a901346c8d46f4529882fb63d",
    "mobilenet_v3_large_x1.0": "118db5792b4e183b925d8e8e334db3df",
    "mobilenet_v3_small_x1.0": "34fe0e7c1f8b00b2b056ad6788d0590c",
    "resnet18": "cf548f46534aa3560945be4b95cd11c4",
    "resnet34": "8d2275cf8706028345f78ac0e1d31969",
    "resnet50": "ca6f485ee1ab0492d38f323885b0ad80",
    "resnet101": "02f35f034ca3858e1e54d4036443c92d",
    "resnet152": "7ad16a2f1e7333859ff986138630fd7a",
    "resnext50_32x4d": "dc47483169be7d6f018fcbb7baf8775d",
    "resnext50_64x4d": "063d4b483e12b06388529450ad7576db",
    "resnext101_32x4d": "967b090039f9de2c8d06fe994fb9095f",
    "resnext101_64x4d": "98e04e7ca616a066699230d769d03008",
    "resnext152_32x4d": "18ff0beee21f2efc99c4b31786107121",
    "resnext152_64x4d": "77c4af00ca42c405fa7f841841959379",
    "vgg16": "89bbffc0f87d260be9b8cdc169c991c4",
    "vgg19": "23b18bb13d8894f60f54e642be79a0dd",
    "wide_resnet50_2": "0282f804d73debdab289bd9fea3fa6dc",
    "wide_resnet101_2": "d4360a2d23657f059216f5d5a1a9ac93",
}


def with_weights(model: _Model, name: str, pretrained: bool) -> _Model:
    """A head for another number of classes keeps its first values, with a warning."""
    if not pretrained:
        return model
    if name not in CHECKSUMS:
        raise ValueError(f"Paddle publishes no weights for {name}; use pretrained=False")
    saved = load(get_weights_path_from_url(f"{URL_PREFIX}{name}.pdparams", CHECKSUMS[name]))
    own = model.state_dict()
    fitting = {key: x for key, x in saved.items() if key in own and x.shape == own[key].shape}
    missing, _ = model.set_state_dict(fitting)
    if missing:
        warnings.warn(
            f"{name} has no pretrained values that fit {', '.join(missing)}", stacklevel=3
        )
    return model
