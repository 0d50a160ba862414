import pytest

from oarlock import io


def batches_by_rank(count, ranks, **options):
    samplers = [
        io.DistributedBatchSampler(range(count), 2, ranks, r, **options) for r in range(ranks)
    ]
    assert {len(sampler) for sampler in samplers} == {len(list(samplers[0]))}
    samplers[0].set_epoch(0)
    return [list(sampler) for sampler in samplers]


def test_all_ranks_get_as_many_batches_of_the_same_sizes():
    assert batches_by_rank(7, 3) == [[[0, 1], [6]], [[2, 3], [0]], [[4, 5], [1]]]
    assert batches_by_rank(7, 3, drop_last=True) == [[[0, 1]], [[2, 3]], [[4, 5]]]
    assert batches_by_rank(1, 3) == [[[0]]] * 3
    assert batches_by_rank(0, 2) == [[], []]


def test_a_shuffled_pass_covers_the_data_and_depends_on_the_epoch_alone():
    batches = batches_by_rank(20, 2, shuffle=True)
    assert sorted(index for rank in batches for batch in rank for index in batch) == list(range(20))
    sampler = io.DistributedBatchSampler(range(20), 2, 2, 1, shuffle=True)
    first, second = list(sampler), list(sampler)
    assert first == batches[1] != second
    sampler.set_epoch(1)
    assert list(sampler) == second


def test_alone_it_has_all_of_the_data():
    assert list(io.DistributedBatchSampler(range(3), 2)) == [[0, 1], [2]]
    with pytest.raises(ValueError, match="no rank 2 among 2"):
        io.DistributedBatchSampler(range(3), 2, 2, 2)
