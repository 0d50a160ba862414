"""Local files, and downloads from a server on this machine."""

import gzip
import hashlib
import http.server
import os
import pickle
import runpy
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import oarlock as paddle
from oarlock.text import Imdb, UCIHousing
from oarlock.utils.download import get_weights_path_from_url
from oarlock.vision import transforms as T
from oarlock.vision.datasets import MNIST, Cifar10, Cifar100, DatasetFolder, FashionMNIST
from oarlock.vision.models import _pretrained

Image = pytest.importorskip("PIL.Image")
FILES = runpy.run_path(str(Path(__file__).with_name("data_files.py")))
DEBIAN = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    FILES["write_all"](folder)
    return folder


@pytest.fixture
def server(data, tmp_path, monkeypatch):
    """Serves `data`. Under /cut/ it stops half way."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.path)
            if not (file := data / Path(self.path).name).is_file():
                return self.send_error(404)
            content = file.read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content[: len(content) // 2 if "/cut/" in self.path else None])

        def log_message(self, *args):
            pass

    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.url = [], f"http://127.0.0.1:{served.server_port}/"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


def md5(file):
    return hashlib.md5(file.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (Cifar10, "cifar10.tgz"),
        (Cifar100, "cifar100.tgz"),
        (Imdb, "imdb.tgz"),
        (UCIHousing, "housing.data"),
    ],
)
def test_a_file_is_fetched_once_and_again_if_damaged(server, data, monkeypatch, kind, name):
    monkeypatch.setattr(kind, "URL", server.url + name)
    monkeypatch.setattr(kind, "MD5", md5(data / name))
    with pytest.raises(FileNotFoundError, match=r"does not exist; .*download=True"):
        kind(download=False)
    cached = Path(kind().data_file)
    assert list(cached.parent.iterdir()) == [cached]
    assert len(kind(download=False)) == len(kind()) == len(kind(data / name))
    assert len(server.requests) == 1
    cached.write_bytes(b"damaged")
    with pytest.raises(FileNotFoundError, match="wrong checksum"):
        kind(download=False)
    kind()
    assert cached.read_bytes() == (data / name).read_bytes()


def test_mnist_fetches_the_two_files_of_its_mode(server, data, monkeypatch):
    names = {"images.gz": "t10k-images-idx3-ubyte.gz", "labels.gz": "t10k-labels-idx1-ubyte.gz"}
    sums = {new: md5((data / old).rename(data / new)) for old, new in names.items()}
    monkeypatch.setattr(MNIST, "URL_PREFIX", server.url)
    monkeypatch.setattr(MNIST, "CHECKSUMS", sums)
    assert len(MNIST(mode="TEST")) == 100
    assert server.requests == [f"/{name}" for name in sums]


def test_a_failed_download_leaves_nothing(server, data, tmp_path):
    for path, checksum, cause in [
        ("absent", None, "Not Found"),
        ("cut/images.gz", None, r"stopped after \d+ of \d+ bytes"),
        ("images.gz", "0" * 32, f"checksum is {md5(data / 'images.gz')}, not 0000"),
    ]:
        with pytest.raises(OSError, match=f"cannot download {server.url}{path}: .*{cause}"):
            get_weights_path_from_url(server.url + path, checksum)
    with pytest.raises(ValueError, match="not the HTTP or HTTPS address"):
        get_weights_path_from_url((data / "images.gz").as_uri())
    assert not (tmp_path / "home").exists()


def test_pretrained_weights_fill_all_but_a_new_head(values, server, data, monkeypatch):
    published, file = paddle.vision.mobilenet_v3_small(), data / "mobilenet_v3_small_x1.0.pdparams"
    paddle.save(published.state_dict(), file)
    monkeypatch.setattr(_pretrained, "URL_PREFIX", server.url)
    monkeypatch.setitem(_pretrained.CHECKSUMS, file.stem, md5(file))
    with pytest.warns(UserWarning, match=r"fit classifier\.3\.weight, classifier\.3\.bias$"):
        model = paddle.vision.mobilenet_v3_small(pretrained=True, num_classes=2)
    for ours, theirs in list(zip(model.parameters(), published.parameters(), strict=True))[:-2]:
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())
    with pytest.raises(ValueError, match=r"no weights for mobilenetv1_0\.25"):
        paddle.vision.mobilenet_v1(pretrained=True, scale=0.25)


@pytest.mark.skipif(not DEBIAN.is_dir(), reason="install Debian's dataset-fashion-mnist")
def test_the_real_fashion_mnist():
    paths = DEBIAN / "t10k-images-idx3-ubyte.gz", DEBIAN / "t10k-labels-idx1-ubyte.gz"
    dataset = FashionMNIST(*paths, mode="test")
    assert np.bincount([label[0] for _, label in dataset]).tolist() == [1000] * 10
    assert dataset[9999][0].tobytes() == gzip.decompress(paths[0].read_bytes())[-784:]


def test_the_usual_transforms_need_no_pillow(data, monkeypatch):
    mnist = MNIST(data / "images.gz", data / "labels.gz")
    image = mnist[0][0]
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match=r"oarlock\[vision\]"):
        mnist[0]
    mnist.transform = T.Compose([T.ToTensor(), T.Normalize([0.5], [0.5])])
    quick = mnist[0][0]
    monkeypatch.undo()
    np.testing.assert_array_equal(quick, mnist.transform(image), strict=True)


def test_cifar_as_python_2_wrote_it(tmp_path):
    pixels = np.arange(3072).astype("uint8")
    batch = (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff"
        b"\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x0c\x00\x00%btbU\x06labels]K\x07au."
    ) % pixels.tobytes()
    (file := tmp_path / "cifar.tgz").write_bytes(FILES["archive"]({"./a/test_batch": batch}))
    ((image, label),) = Cifar10(file, "test", T.Transpose())
    assert (image.tobytes(), label) == (pixels.tobytes(), 7)


def test_a_damaged_archive_is_named_and_runs_no_code(data):
    class Calls:
        def __reduce__(self):
            return os.mkdir, (str(data / "ran"),)

    file = data / "cifar10.tgz"
    whole = file.read_bytes()
    for content, cause in [
        (whole[: len(whole) // 2], "is damaged"),
        (whole[:-8] + bytes(8), "is damaged: CRC"),
        (b"<html>", "not a tar archive"),
        ((data / "cifar100.tgz").read_bytes(), "no test files of Cifar10"),
        (FILES["archive"]({"test_batch": pickle.dumps(Calls())}), r"needs posix\.mkdir"),
        (FILES["archive"]({"test_batch": pickle.dumps({"data": 1})}), "does not hold images"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=rf"cifar10\.tgz .*{cause}"):
            Cifar10(file, "test")
    assert not (data / "ran").exists()


def test_folders_and_backends(data):
    root = data / "photos"
    (root / "dog/._b.PNG").write_bytes(b"\0\5\x16\7")
    photos = DatasetFolder(root)
    assert (photos.classes, photos.targets) == (["cat", "dog"], [0, 1, 1])
    notes = DatasetFolder(root, os.path.basename, is_valid_file=lambda path: "notes" in path)
    assert list(notes) == [("notes.txt", 1)]
    rgb, file = np.asarray(photos[2][0]), root / "dog/more/a.bmp"
    paddle.vision.set_image_backend("cv2")
    try:
        np.testing.assert_array_equal(photos[2][0], rgb, strict=True)
        np.testing.assert_array_equal(paddle.vision.image_load(file), rgb[..., ::-1])
    finally:
        paddle.vision.set_image_backend("pil")
    assert paddle.vision.image_load(file, "tensor").shape == [3, 5, 6]
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(OSError, match=r"a\.bmp: .*truncated"):
        photos[2]
    with pytest.raises(RuntimeError, match=r"no files under .*photos with the extensions \.gif"):
        DatasetFolder(root, extensions=[".GIF"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_people_save_it(data, encoding):
    def saved(text):
        return text.decode().replace("\n", "\r\n").encode(encoding)

    (other := data / "other").write_bytes(saved((data / "housing.data").read_bytes()))
    np.testing.assert_equal(list(UCIHousing(other)), list(UCIHousing(data / "housing.data")))
    other.write_bytes(FILES["archive"]({k: saved(text) for k, text in FILES["REVIEWS"].items()}))
    ours, plain = Imdb(other, cutoff=1), Imdb(data / "imdb.tgz", cutoff=1)
    assert (ours.word_idx, ours.docs) == (plain.word_idx, plain.docs)
    assert list(ours.word_idx)[:2] == [b"a", b"fine"]


@pytest.mark.parametrize("text", ["", "1 2 3", "CRIM " * 14, "nan " * 14])
def test_a_damaged_table_is_named(tmp_path, text):
    (file := tmp_path / "housing.data").write_text(text)
    with pytest.raises(ValueError, match=r"housing\.data is damaged"):
        UCIHousing(file)
