"""What cannot be compared with Paddle: random draws, arrays without OpenCV, and bad input."""

import pickle
import threading

import numpy as np
import pytest

import oarlock as paddle
from oarlock.vision import transforms as T
from oarlock.vision.transforms import functional as F

Image = pytest.importorskip("PIL.Image")
RGB = np.random.default_rng(0).integers(1, 256, (12, 16, 3), "uint8")
RANDOM = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop(14, 1, pad_if_needed=True),
    T.RandomResizedCrop((5, 6)),
    T.RandomRotation(40, "bilinear"),
    T.RandomAffine(10, (0.2, 0.1), (0.8, 1.2), 5),
    T.RandomPerspective(),
    T.RandomErasing(value="random"),
    T.RandomErasing(value=(1, 0, 1)),
    T.ColorJitter(0.4, 0.4, 0.4, 0.2),
]


def kinds():
    grey, tensor = RGB[..., 0], F.to_tensor(RGB)
    return [Image.fromarray(RGB), RGB, tensor, tensor[None], Image.fromarray(grey), grey]


@pytest.mark.parametrize("transform", RANDOM, ids=repr)
def test_the_seed_decides_and_the_input_stays(transform):
    def draws(img, seed):
        paddle.seed(seed)
        results = [transform(img) for _ in range(8)]
        assert all(type(each) is type(img) and np.ndim(each) == np.ndim(img) for each in results)
        return [np.asarray(each).tobytes() for each in results]

    for img in kinds()[: 4 if getattr(transform, "value", 0) == (1, 0, 1) else None]:
        before = np.array(img)
        assert draws(img, 1) == draws(img, 1) != draws(img, 2)
        np.testing.assert_array_equal(np.asarray(img), before)


def test_a_loaders_workers_change_no_draw():
    class Images(paddle.io.Dataset):
        def __getitem__(self, index):
            return T.Compose(RANDOM)(RGB)

        def __len__(self):
            return 8

    def epoch(workers):
        paddle.seed(0)
        return np.array(list(paddle.io.DataLoader(Images(), batch_size=2, num_workers=workers)))

    np.testing.assert_array_equal(epoch(0), epoch(3))
    assert len(np.unique(epoch(0).reshape(8, -1), axis=0)) == 8


def test_random_boxes_keep_to_their_ranges():
    paddle.seed(0)
    places = np.arange(20).reshape(4, 5)
    assert {T.RandomCrop(3)(places)[0, 0] for _ in range(200)} == {0, 1, 2, 5, 6, 7}
    assert 40 < sum(T.RandomHorizontalFlip(0.3)(places)[0, 0] == 4 for _ in range(200)) < 80

    rows, columns = np.indices((100, 100))
    crop = T.RandomResizedCrop(100, (0.2, 0.3), (2, 3), "nearest")
    erase, move = T.RandomErasing(1, (0.2, 0.3), (2, 3)), T.RandomAffine(0, (0.1, 0), fill=-1)
    moves = set()
    for _ in range(50):
        height, width = np.ptp(crop(np.dstack([rows, columns])), (0, 1)) + 1
        assert 1900 < height * width < 3100 and 1.9 < width / height < 3.1
        height, width = np.ptp(np.nonzero(erase(np.ones((100, 100))) == 0), 1) + 1
        assert 1900 < height * width < 3100 and 1.9 < height / width < 3.1
        moves.add(tuple(move(np.dstack([rows, columns]))[50, 50] - 50))
    assert {y for y, _ in moves} == {0} and 5 < max(abs(x) for _, x in moves) < 10
    assert (T.RandomPerspective(1, 0.5)(np.ones((100, 100)))[26:74, 26:74] == 1).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda img: F.resize(img, (7, 21)),
        lambda img: F.resize(img, 5, "bicubic"),
        lambda img: F.resize(img, (4, 4), "area"),
        lambda img: F.pad(img, (1, 2, 3, 4), 0.5),
        lambda img: F.affine(img, 20, (1, 2), 1.1, (5, 9)),
        F.hflip,
        F.vflip,
    ],
)
def test_arrays_and_batches_move_as_one_tensor_does(function):
    tensor = F.to_tensor(RGB)
    expected = function(tensor).numpy()
    array = function(tensor.numpy().transpose(1, 2, 0))
    np.testing.assert_allclose(array.transpose(2, 0, 1), expected, 0, 1e-6)
    np.testing.assert_allclose(function(tensor.numpy()[1]), expected[1], 0, 1e-6)
    batch = np.stack([tensor * 0, tensor]).view(type(tensor))
    np.testing.assert_allclose(function(batch)[1], expected, 0, 1e-6)


def test_arrays_of_bytes_are_near_pil_images():
    for function in [
        lambda img: F.resize(img, (30, 40)),
        lambda img: F.adjust_saturation(img, 1.5),
        lambda img: F.adjust_brightness(img, 0.7),
        lambda img: F.to_grayscale(img, 3),
    ]:
        np.testing.assert_allclose(function(RGB), function(Image.fromarray(RGB)), 0, 1)
    np.testing.assert_array_equal(F.adjust_hue(RGB, 1 / 3), RGB[..., [1, 2, 0]])


@pytest.mark.parametrize("mode", ["1", "L", "P", "I", "F", "RGBA", "CMYK"])
def test_a_pil_image_keeps_its_mode(mode):
    img = Image.fromarray(RGB).convert(mode)
    for result in F.pad(img, 2, padding_mode="edge"), F.pad(img, 2, 1):
        assert result.mode == mode
        assert F.center_crop(result, (12, 16)).convert("RGB") == img.convert("RGB")
    assert F.rotate(F.rotate(img, 180), 180) == F.affine(img, 0, (0, 0), 1, 0) == img
    assert F.to_tensor(img).shape == [len(img.getbands()), 12, 16]


class Shift(T.BaseTransform):
    """Both threads have drawn their parameters before either uses them."""

    barrier = threading.Barrier(2)

    def _get_params(self, inputs):
        return inputs[2]

    def _apply_image(self, image):
        self.barrier.wait(10)
        return image + self.params

    def _apply_boxes(self, boxes):
        return boxes - self.params


def test_keys_choose_the_methods_and_each_thread_has_its_own_params():
    shift, results = pickle.loads(pickle.dumps(Shift(("image", "boxes")))), []
    other = threading.Thread(target=lambda: results.append(shift((0, 0, 1))))
    other.start()
    assert shift((0, 0, 2)) == (2, -2, 2)
    other.join()
    assert results == [(1, -1, 1)]


def test_bad_input_is_named():
    for call, cause in [
        (lambda: F.hflip([[1]]), "not a list"),
        (lambda: F.resize(F.to_tensor(RGB)[0], 4), r"not a tensor of the shape \[12, 16\]"),
        (lambda: F.resize(RGB, 0), "size must be a positive"),
        (lambda: F.resize(RGB, 4, "hamming"), "'hamming' is no interpolation"),
        (lambda: T.Normalize([1, 2, 3])(RGB), r"\[12, 16, 3\] in the data_format 'CHW'"),
        (lambda: T.RandomCrop(13)(RGB), "13 x 13 does not fit in 12 x 16"),
        (lambda: T.CenterCrop(20)(RGB), "starts outside"),
        (lambda: F.pad(RGB, (1, 2, 3)), "1, 2 or 4 integers"),
        (lambda: T.HueTransform((-0.6, 0)), r"within \[-0.5, 0.5\]"),
        (lambda: T.RandomRotation(-1), "degrees"),
        (lambda: T.RandomVerticalFlip(2), "prob"),
        (lambda: T.ToTensor(keys=["mask"]), "no method _apply_mask"),
    ]:
        with pytest.raises((TypeError, ValueError, NotImplementedError), match=cause):
            call()
