"""Calls that Paddle and Oarlock both make. As a script, it saves Paddle's results in a folder."""

import importlib.util
import pickle
import sys
from pathlib import Path

import numpy as np
from PIL import Image

RGB = np.random.default_rng(0).integers(0, 256, (13, 18, 3), "uint8")
CORNERS = [[0, 0], [17, 0], [17, 12], [0, 12]], [[2, 1], [15, 3], [16, 11], [1, 9]]
ALL = "pil grey array tensor"
MIXED = {"angle": 25, "translate": [2, -1], "scale": 1.2, "shear": [10, -5]}

# A name in vision.transforms, its arguments, and the kinds of image on which Paddle is right.
# "plain" is an array for which Paddle needs no OpenCV.
TRANSFORMS = [
    ("ToTensor", {}, "pil grey plain tensor"),
    ("ToTensor", {"data_format": "HWC"}, "pil grey plain tensor"),
    ("Normalize", {"mean": [127.5], "std": [127.5]}, "grey tensor"),
    ("Normalize", {"mean": 0.5, "std": 2.0}, "grey tensor"),
    ("Normalize", {"mean": [1, 2, 3], "std": [4, 5, 6], "data_format": "HWC"}, "pil plain"),
    ("Normalize", {"mean": [1, 2, 3], "data_format": "HWC", "to_rgb": True}, "pil plain"),
    ("Transpose", {}, "pil grey plain tensor"),
    ("Resize", {"size": 7}, ALL),
    *(
        ("Resize", {"size": size, "interpolation": way}, kinds)
        for size in [(5, 7), (20, 31)]
        for way, kinds in [
            *(("nearest", ALL), ("bilinear", ALL), ("bicubic", ALL), ("box", "pil")),
            *(("area", "array tensor"), ("lanczos", "pil array"), ("hamming", "pil")),
        ]
    ),
    ("CenterCrop", {"size": (6, 7)}, "pil grey plain tensor"),
    ("CenterCrop", {"size": 20}, "pil"),
    ("crop", {"top": 2, "left": 3, "height": 20, "width": 5}, "pil grey plain tensor"),
    ("Pad", {"padding": 2}, ALL),
    ("Pad", {"padding": (1, 2), "fill": (9, 8, 7)}, "pil array"),
    ("Pad", {"padding": [1, 2, 3, 4], "fill": 1}, "grey tensor"),
    ("Pad", {"padding": [1, 2, 3, 4], "padding_mode": "edge"}, ALL),
    ("Pad", {"padding": 3, "padding_mode": "reflect"}, ALL),
    ("Pad", {"padding": 3, "padding_mode": "symmetric"}, "pil grey array"),
    ("Grayscale", {}, ALL),
    ("Grayscale", {"num_output_channels": 3}, ALL),
    ("RandomHorizontalFlip", {"prob": 1}, ALL),
    ("RandomVerticalFlip", {"prob": 1}, ALL),
    ("RandomResizedCrop", {"size": 8, "scale": (2, 2), "ratio": (0.5, 0.6)}, ALL),
    ("RandomResizedCrop", {"size": 8, "scale": (2, 2), "ratio": (2, 3)}, ALL),
    ("RandomRotation", {"degrees": (33, 33)}, "pil array tensor"),
    ("rotate", {"angle": 90, "expand": True}, "pil"),
    ("rotate", {"angle": -20, "expand": True, "interpolation": "bilinear"}, "pil array tensor"),
    ("rotate", {"angle": 50, "center": (4, 6), "fill": (1, 0, 1)}, "pil array tensor"),
    ("rotate", {"angle": 10, "interpolation": "bicubic"}, "pil array"),
    ("RandomAffine", {"degrees": (9, 9), "scale": (2, 2), "shear": (5, 5, 7, 7)}, "pil tensor"),
    ("affine", MIXED | {"fill": 1, "interpolation": "bilinear"}, "tensor"),
    ("affine", MIXED | {"interpolation": "bilinear"}, "pil"),
    ("affine", MIXED | {"shear": 12, "center": (3, 4)}, "pil"),
    *(
        (
            "perspective",
            {"startpoints": CORNERS[0], "endpoints": CORNERS[1], "interpolation": way},
            "pil array tensor",
        )
        for way in ("nearest", "bilinear")
    ),
    ("BrightnessTransform", {"value": (1.3, 1.3)}, ALL),
    ("adjust_contrast", {"contrast_factor": 0.6}, ALL),
    ("adjust_contrast", {"contrast_factor": 1.7}, ALL),
    ("SaturationTransform", {"value": (1.6, 1.6)}, "pil grey tensor"),
    ("HueTransform", {"value": (-0.2, -0.2)}, ALL),
    ("ColorJitter", {"hue": (0.4, 0.4)}, ALL),
    ("erase", {"i": 1, "j": 2, "h": 3, "w": 4, "v": 1}, "pil plain tensor"),
]

# The function or class, its arguments, and the shape of an image.
SMALL = (3, 32, 32)
MODELS = [
    ("LeNet", {}, (1, 28, 28)),
    ("vgg11", {"batch_norm": True, "num_classes": 0}, SMALL),
    ("resnet18", {"num_classes": 7}, SMALL),
    ("resnext50_32x4d", {"num_classes": 0, "with_pool": False}, SMALL),
    ("mobilenet_v1", {"scale": 0.25}, SMALL),
    ("mobilenet_v2", {"scale": 0.35, "num_classes": 7}, SMALL),
    ("mobilenet_v3_small", {"num_classes": 7}, SMALL),
    ("mobilenet_v3_large", {"scale": 0.75, "num_classes": 7}, SMALL),
]
# Of these, only the names and the shapes are compared.
LARGE_MODELS = ["vgg13", "vgg16", "vgg19", "resnet34", "resnet152", "wide_resnet101_2"]


def image(paddle, kind):
    if kind == "tensor":
        return paddle.to_tensor(RGB.transpose(2, 0, 1) / np.float32(255))
    if kind in ("array", "plain"):
        return RGB.copy()
    return Image.fromarray(RGB if kind == "pil" else RGB[..., 0])


def described(value):
    """Its kind and its values."""
    kind = getattr(value, "mode", None) if isinstance(value, Image.Image) else None
    if hasattr(value, "numpy"):
        return "tensor", value.numpy()
    return kind or type(value).__name__, np.array(value)


def transform(paddle, name, arguments, kind):
    member, img = getattr(paddle.vision.transforms, name), image(paddle, kind)
    return described(member(**arguments)(img) if name[0].isupper() else member(img, **arguments))


def images(shape):
    return np.random.default_rng(1).standard_normal((2, *shape), "float32")


def shapes(paddle, name):
    state = getattr(paddle.vision, name)(**({} if name == "vgg16" else {"num_classes": 0}))
    return {key: list(x.shape) for key, x in state.state_dict().items()}


def samples(paddle, folder):
    """The first and the last sample of each data set, and its length."""
    vision, text, found = paddle.vision.datasets, paddle.text.datasets, []
    normalize = paddle.vision.Normalize([127.5], [127.5])
    mnist = {"image_path": f"{folder}/images.gz", "label_path": f"{folder}/labels.gz"}
    for dataset in [
        vision.MNIST(**mnist),
        vision.MNIST(**mnist, backend="cv2"),
        vision.MNIST(**mnist, transform=normalize),
        vision.FashionMNIST(**mnist, transform=paddle.vision.ToTensor()),
        vision.FashionMNIST(**mnist, transform=paddle.vision.ToTensor(), backend="cv2"),
        vision.Cifar10(f"{folder}/cifar10.tgz"),
        vision.Cifar10(f"{folder}/cifar10.tgz", "test", paddle.vision.Transpose()),
        vision.Cifar100(f"{folder}/cifar100.tgz", "test", backend="cv2"),
        vision.DatasetFolder(f"{folder}/photos"),
        vision.ImageFolder(f"{folder}/photos", transform=paddle.vision.Resize(4)),
        *(text.UCIHousing(f"{folder}/housing.data", mode) for mode in ("train", "test")),
        *(text.Imdb(f"{folder}/imdb.tgz", mode, 1) for mode in ("train", "test")),
    ]:
        ends = dataset[0], dataset[len(dataset) - 1]
        found += [described(field) for sample in ends for field in (*sample, len(dataset))]
    return found


def main(folder):
    import paddle

    has_opencv = importlib.util.find_spec("cv2") is not None
    results = {"samples": samples(paddle, folder)}
    for index, (name, arguments, kinds) in enumerate(TRANSFORMS):
        for kind in kinds.split():
            if kind != "array" or has_opencv:
                results[index, kind] = transform(paddle, name, arguments, kind)

    paddle.seed(0)
    for name, arguments, shape in MODELS:
        model, x = getattr(paddle.vision, name)(**arguments), paddle.to_tensor(images(shape))
        for layer in model.sublayers():  # Statistics of real activations keep the output alive.
            if isinstance(layer, paddle.nn.BatchNorm2D):
                layer._momentum = 0.0
        with paddle.no_grad():
            model(paddle.concat([x, paddle.randn([6, *shape])]))
            model.eval()
            results[name] = model(x).numpy()
        paddle.save(model.state_dict(), f"{folder}/{name}.pdparams")
    with paddle.LazyGuard():
        results |= {name: shapes(paddle, name) for name in LARGE_MODELS}

    lenet = paddle.vision.LeNet()
    assert lenet.set_state_dict(paddle.load(f"{folder}/ours.pdparams")) == ([], [])
    results["ours"] = lenet(paddle.to_tensor(images((1, 28, 28)))).numpy()
    results["nest"] = paddle.load(f"{folder}/ours.pdopt", return_numpy=True)
    assert isinstance(paddle.load(f"{folder}/ours.pdopt")["step"], paddle.Tensor)
    Path(folder, "results.pickle").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
