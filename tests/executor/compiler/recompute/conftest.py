import pytest

from support import Runner


@pytest.fixture(params=[True, False], ids=["fused", "unfused-sequential"])
def either(request):
    """Half of `run`, for tests whose time goes into the search, which ignores the scheduler."""
    return Runner(fused=request.param, sequential=not request.param)
