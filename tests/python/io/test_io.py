"""Data sets, samplers and the loader."""

import itertools
import json
import threading

import numpy as np
import pytest

import oarlock as paddle
from oarlock import io, static
from support import python

THREADS = pytest.mark.parametrize(
    "threads",
    [{"use_buffer_reader": False}, {}, {"num_workers": 3}],
    ids=["inline", "one ahead", "three workers"],
)


class Numbers(io.Dataset):
    def __init__(self, size=10, on_read=lambda index: None):
        self.size, self.on_read = size, on_read

    def __getitem__(self, index):
        self.on_read(index)
        return index

    def __len__(self):
        return self.size


class Stream(io.IterableDataset):
    def __iter__(self):
        worker = io.get_worker_info()
        return iter(range(10) if worker is None else range(worker.id, 10, worker.num_workers))


def lists(batches):
    return [batch.tolist() for batch in batches]


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name == "oarlock-loader"]


@THREADS
@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_come_in_order(threads, drop_last):
    loader = io.DataLoader(Numbers(), batch_size=4, drop_last=drop_last, **threads)
    expected = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]][: 3 - drop_last]
    assert lists(loader) == lists(loader()) == expected
    assert len(loader) == len(expected)


def test_workers_share_a_stream():
    assert lists(io.DataLoader(Stream(), batch_size=6)) == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9]]
    started = []
    loader = io.DataLoader(Stream(), batch_size=3, num_workers=3, worker_init_fn=started.append)
    assert lists(loader) == [[0, 3, 6], [1, 4, 7], [2, 5, 8], [9]]
    assert sorted(started) == [0, 1, 2]


def test_shuffling_follows_the_seed_alone():
    def passes(seed, disturb=lambda: None, **threads):
        loader = io.DataLoader(Numbers(), batch_size=10, shuffle=True, **threads)
        paddle.seed(seed)
        first = lists(loader)
        disturb()
        return first + lists(loader)

    first, second = passes(1)
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert passes(1, lambda: list(io.RandomSampler(Numbers())), num_workers=2) == [first, second]
    assert passes(2)[0] != first


@THREADS
@pytest.mark.parametrize("taken", [0, 1, 4, 6])
@pytest.mark.parametrize("stream", [False, True], ids=["shuffled", "stream"])
def test_a_position_is_restored(threads, taken, stream):
    def make():
        dataset = Stream() if stream else Numbers()
        return io.DataLoader(dataset, batch_size=3, shuffle=not stream, **threads)

    def endless(loader):
        while True:
            yield from loader

    loader = make()
    batches = endless(loader)
    assert len(lists(itertools.islice(batches, taken))) == taken
    position = json.dumps(loader.state_dict())
    expected = lists(itertools.islice(batches, 9))
    paddle.seed(99)
    resumed = make()
    resumed.set_state_dict(json.loads(position))
    assert lists(itertools.islice(endless(resumed), 9)) == expected


def test_resuming_reads_no_skipped_sample_and_a_break_starts_afresh():
    read = []
    loader = io.DataLoader(Numbers(4, read.append))
    loader.set_state_dict({"sampler": {}, "batches": 3})
    assert (lists(loader), read) == ([[3]], [3])
    assert [next(iter(loader)).item() for _ in range(2)] == [0, 0]


def test_batches_are_prepared_ahead_but_not_far():
    read, ahead = [], threading.Event()
    dataset = Numbers(100, lambda index: (read.append(index), index == 2 and ahead.set()))
    for _ in io.DataLoader(dataset, prefetch_factor=2):
        assert ahead.wait(60)
        break
    assert read == [0, 1, 2]


@THREADS
def test_an_error_comes_in_its_place_and_no_thread_stays(threads):
    seen = []
    with pytest.raises(ZeroDivisionError):
        for batch in io.DataLoader(Numbers(on_read=lambda i: 1 / (i - 4)), **threads):
            seen.append(batch.item())
    assert seen == [0, 1, 2, 3]
    assert not loader_threads()
    for _ in io.DataLoader(Numbers(1000), **threads):
        break
    assert not loader_threads()


def test_a_stuck_worker_times_out():
    release = threading.Event()
    with pytest.raises(TimeoutError, match="no batch"):
        list(io.DataLoader(Numbers(on_read=lambda _: release.wait()), timeout=0.01))
    release.set()
    for thread in loader_threads():
        thread.join()


def test_a_process_ends_in_the_middle_of_a_pass():
    script = """
        from oarlock import io
        batches = iter(io.DataLoader(range(100), num_workers=2))
        print(next(batches))
    """
    assert python(script) == "[0]"


def test_what_it_yields_is_a_feed(run):
    x, y = static.data("x", [-1, 2]), static.data("y", [-1], "int64")
    dataset = io.TensorDataset([np.ones((3, 2), "float32"), [1, 2, 3]])
    loader = io.DataLoader(dataset, [x, y], static.cpu_places(), False, batch_size=2)
    total = x.sum(1) * y.astype("float32")
    results = [run.executor.run(run.compiled(), feed, [total])[0] for feed in loader()]
    assert lists(results) == [[2, 4], [6]]


def test_collating():
    samples = [{"pair": (np.float32(i), [np.arange(2), True]), "name": "ab"} for i in range(2)]
    batch = io.default_collate_fn(samples)
    number, (row, flag) = batch["pair"]
    assert [(a.dtype, a.shape) for a in (number, row, flag)] == [
        ("float32", (2,)),
        ("int64", (2, 2)),
        ("bool", (2,)),
    ]
    assert batch["name"] == ["ab", "ab"]
    assert list(io.DataLoader(Numbers(4), batch_size=2, collate_fn=sum)) == [1, 5]
    assert list(io.DataLoader(Numbers(2), batch_size=None)) == [0, 1]


def test_data_sets_of_data_sets():
    joined = io.ConcatDataset([Numbers(2), Numbers(0), io.Subset(Numbers(), [7, 5])])
    assert (list(joined), joined[-1]) == ([0, 1, 7, 5], 5)
    assert io.ComposeDataset([joined, io.TensorDataset([range(4)] * 2)])[2] == (7, 2, 2)
    assert list(io.ChainDataset([Stream(), Stream()])) == [*range(10)] * 2


@pytest.mark.parametrize("lengths", [[6, 4], [0.55, 0.45]])
def test_random_split(lengths):
    def split(seed):
        paddle.seed(seed)
        return [list(part) for part in io.random_split(Numbers(), lengths)]

    first, second = split(1)
    assert (len(first), sorted(first + second)) == (6, list(range(10)))
    assert split(1) == [first, second] != split(2)


def test_samplers():
    assert sorted(io.SubsetRandomSampler([5, 9, 7])) == [5, 7, 9]
    assert len(set(io.RandomSampler(Numbers(), num_samples=7))) == 7
    assert set(io.RandomSampler(Numbers(2), True, 50)) == {0, 1}
    drawn = np.bincount(list(io.WeightedRandomSampler([1, 0, 3], 4000)))
    assert drawn == pytest.approx([1000, 0, 3000], rel=0.1)
    batches = io.BatchSampler(sampler=[3, 1, 2], batch_size=2)
    assert lists(io.DataLoader(Numbers(), batch_sampler=batches)) == [[3, 1], [2]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: io.DataLoader(Numbers(), return_list=False), "needs a feed_list"),
        (lambda: io.DataLoader(Numbers(), batch_size=0), "batch_size must be at least 1"),
        (lambda: io.DataLoader(Numbers(), places=static.cpu_places(2)), "one CPUPlace"),
        (lambda: io.DataLoader(Stream(), shuffle=True), "no shuffle"),
        (lambda: list(io.DataLoader([(1, 2)], [static.data("x", [1])], None, False)), "2 fields"),
        (lambda: io.default_collate_fn([np.ones(2), np.ones(3)]), r"\(2,\), \(3,\)"),
        (lambda: io.TensorDataset([[1], [1, 2]]), "one length"),
        (lambda: io.random_split(Numbers(), [3, 3]), "do not make 10"),
        (lambda: io.DataLoader(Numbers()).set_state_dict({"epoch": 1}), "not the state"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
