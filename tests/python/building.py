"""What the tests of the Python API share."""

import numpy as np

from oarlock import static


def value_of(x, /, **feed):
    """Runs the startup program, and then the main one."""
    executor = static.Executor(num_threads=1)
    executor.run(static.default_startup_program())
    return executor.run(feed=feed, fetch_list=[x])[0]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
