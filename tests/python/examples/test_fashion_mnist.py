import gzip
from pathlib import Path

import numpy as np
import pytest

from oarlock.examples.fashion_mnist import CLASSES, DATA, load

IMAGES, LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"


def idx(values):
    header = np.array([0x800 + values.ndim, *values.shape], ">u4")
    return header.tobytes() + values.astype("uint8").tobytes()


def packed(values):
    return gzip.compress(idx(values), 1)


@pytest.mark.skipif(not DATA.is_dir(), reason="install Debian's dataset-fashion-mnist")
def test_it_learns_from_a_part_of_the_data(example):
    images, labels = load(DATA, "t10k")
    images = np.rint(images[:, 0] * 255)
    for part, rows in (("train", slice(1500)), ("t10k", slice(-500, None))):
        Path(IMAGES.replace("t10k", part)).write_bytes(packed(images[rows]))
        Path(LABELS.replace("t10k", part)).write_bytes(packed(labels[rows]))
    example.run("--data", ".", "--epochs", 2)
    assert example.figure("test accuracy") > 70
    assert sum(text.text in CLASSES.split() for text in example.drawn("text")) == 32


def test_missing_data_gets_one_line(example):
    line = example.refusal("--data", "absent")
    assert f"no absent/{IMAGES}" in line and "dataset-fashion-mnist" in line


BLANK = np.zeros((3, 28, 28))
DAMAGE = {
    "cut": (IMAGES, packed(BLANK)[:-12], "ended before"),
    "garbled": (IMAGES, packed(BLANK)[:10] + b"\xff" * 40, "decompressing"),
    "empty": (IMAGES, b"", "not a whole IDX file"),
    "short": (IMAGES, gzip.compress(idx(BLANK)[:-1]), "not a whole IDX file"),
    "no_images": (IMAGES, packed(BLANK[:0]), "not a whole IDX file"),
    "other_shape": (IMAGES, packed(BLANK.reshape(3, 14, 56)), "of 28 x 28 images"),
    "swapped": (LABELS, packed(BLANK), "of labels"),
    "too_few": (LABELS, packed(np.zeros(2)), "must have 3 labels"),
    "no_class": (LABELS, packed(np.array([0, 1, 10])), "from 0 to 9"),
}


@pytest.mark.parametrize(("name", "data", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_named(tmp_path, name, data, message):
    for file, content in {IMAGES: packed(BLANK), LABELS: packed(np.zeros(3)), name: data}.items():
        (tmp_path / file).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} is damaged: .*{message}"):
        load(tmp_path, "t10k")
