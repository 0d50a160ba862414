"""The base of the transforms, and those that draw no random numbers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from oarlock._trace.array import as_tensor
from oarlock.vision.transforms import functional as F
from oarlock.vision.transforms._images import Image, array_of, is_tensor, pair, pixels_of

__all__ = [
    "BaseTransform",
    "CenterCrop",
    "Compose",
    "Grayscale",
    "Normalize",
    "Pad",
    "Resize",
    "ToTensor",
    "Transpose",
]

Keys = Sequence[str] | None


class Compose:
    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return f"Compose({list(self.transforms)})"


class BaseTransform:
    """`keys` names the kind of each item of a tuple, and `_apply_<key>` transforms that item.

    Items beyond the keys pass unchanged. What `_get_params` returns is `self.params` for that call.
    """

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        if isinstance(self.keys, str) or not isinstance(self.keys, Sequence):
            raise TypeError(f"keys must be a sequence of names, not {keys!r}")
        for key in self.keys:
            if not hasattr(self, f"_apply_{key}"):
                raise NotImplementedError(f"{type(self).__name__} has no method _apply_{key}")

    @property
    def params(self) -> Any:
        """Each thread has its own, since a loader's workers share the transform."""
        return vars(self).get("_params", {}).get(threading.get_ident())

    @params.setter
    def params(self, value: Any) -> None:
        vars(self).setdefault("_params", {})[threading.get_ident()] = value

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def __call__(self, inputs: Any) -> Any:
        items = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(items)
        outputs = list(items)
        for index, key in enumerate(self.keys[: len(items)]):
            outputs[index] = getattr(self, f"_apply_{key}")(items[index])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __repr__(self) -> str:
        shown = (f"{k}={v!r}" for k, v in vars(self).items() if k != "keys" and k[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"


class ToTensor(BaseTransform):
    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Image) -> Image:
        return F.to_tensor(img, self.data_format)


class Normalize(BaseTransform):
    """One number stands for three channels, so a grey image needs lists of one."""

    def __init__(
        self,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([x] * 3 if isinstance(x, int | float) else x for x in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Image) -> Image:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Image) -> Image:
        if is_tensor(img):
            return as_tensor(array_of(img).transpose(self.order))
        return pixels_of(img).transpose(self.order)


class Resize(BaseTransform):
    def __init__(
        self, size: int | Sequence[int], interpolation: str = "bilinear", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        pair("size", size)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Image) -> Image:
        return F.resize(img, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    def __init__(self, size: int | Sequence[int], keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = pair("size", size)

    def _apply_image(self, img: Image) -> Image:
        return F.center_crop(img, self.size)


class Pad(BaseTransform):
    def __init__(
        self,
        padding: int | Sequence[int],
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, img: Image) -> Image:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Image) -> Image:
        return F.to_grayscale(img, self.num_output_channels)


def treats_pil_as_array(transform: Any) -> bool:
    """Whether an array of bytes gives the same result as the PIL image that is made of it."""
    if type(transform) is Compose:
        return len(transform.transforms) > 0 and treats_pil_as_array(transform.transforms[0])
    return type(transform) in (ToTensor, Normalize, Transpose)
