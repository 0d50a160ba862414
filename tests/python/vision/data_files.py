"""Small files in the formats of the data sets."""

import gzip
import io
import pickle
import tarfile

import numpy as np
from PIL import Image

REVIEWS = {
    "aclImdb/train/neg/0_1.txt": b"A dull, DULL film.<br />Caf\xc3\xa9 scenes!\n",
    "aclImdb/train/pos/0_9.txt": b"A fine film; it's fine.\nSee it",
    "aclImdb/test/pos/0_8.txt": b"Fine caf\xc3\xa9 scenes",
    "aclImdb/test/neg/0_2.txt": b"Never see a film",
    "aclImdb/train/unsup/0_0.txt": b"never never never",
}


def idx(values):
    header = np.array([0x800 + values.ndim, *values.shape], ">u4")
    return header.tobytes() + values.astype("uint8").tobytes()


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def write_all(folder):
    rng = np.random.default_rng(0)

    def batch(key):
        content = {b"data": rng.integers(0, 256, (2, 3072), "uint8")}
        return pickle.dumps(content | {key: rng.integers(0, 10, 2).tolist()}, 2)

    names = ["data_batch_2", "test_batch", "data_batch_1"]
    files = {
        "images.gz": gzip.compress(idx(rng.integers(0, 256, (100, 28, 28)))),
        "labels.gz": gzip.compress(idx(rng.integers(0, 10, 100))),
        "cifar10.tgz": archive({f"cifar-10-batches-py/{n}": batch(b"labels") for n in names}),
        "cifar100.tgz": archive(
            {f"cifar-100/{n}": batch(b"fine_labels") for n in ("train", "test")}
        ),
        "imdb.tgz": archive(REVIEWS),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    np.savetxt(folder / "housing.data", rng.uniform(0, 50, (11, 14)), "%7.3f")
    for name, mode in [("dog/b.PNG", "RGBA"), ("dog/more/a.bmp", "RGB"), ("cat/é.png", "L")]:
        (file := folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (5, 6, 3), "uint8")).convert(mode).save(file)
    (folder / "photos/dog/notes.txt").write_text("no image")
