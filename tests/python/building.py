"""What the tests of the Python API share."""

import numpy as np
import pytest

from oarlock import static
from oarlock.utils import unique_name


@pytest.fixture(autouse=True)
def fresh_programs():
    """A module that imports this gives each test its own programs, scope and names."""
    programs = static.program_guard(static.Program(), static.Program())
    with programs, static.scope_guard(static.Scope()), unique_name.guard():
        yield


def value_of(x, /, **feed):
    """Runs the startup program, and then the main one."""
    executor = static.Executor(num_threads=1)
    executor.run(static.default_startup_program())
    return executor.run(feed=feed, fetch_list=[x])[0]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
