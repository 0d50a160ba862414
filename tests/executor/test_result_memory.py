"""A large result's memory serves a later run, but only once the caller has dropped it."""

import numpy as np

from oarlock import static


def test_results_that_are_kept_stay_as_they_are_and_dropped_ones_are_reused():
    x = static.data("x", [1 << 19])
    y, executor = x + 1, static.Executor()

    def run(number):
        return executor.run(feed={"x": np.full(x.shape, number, "float32")}, fetch_list=[y])[0]

    views = [run(number)[::1000] for number in range(5)]
    addresses = set()
    for number in range(8):
        result = run(-number)
        addresses.add(result.ctypes.data)
        np.testing.assert_array_equal(result, 1 - number)
    assert len(addresses) == 2
    for number, view in enumerate(views):
        np.testing.assert_array_equal(view, number + 1)
