from functools import partial

import pytest

from tests.backends import shim
from tests.backends.support import need_gpu
from vecexplore import backends


@pytest.fixture(params=["cpu", "shim", pytest.param("cuda", marks=pytest.mark.gpu)])
def run(request):
    """`execute` on each back end, and on the shim that stands in for a GPU."""
    if request.param == "shim":
        return shim.execute
    if request.param == "cuda":
        need_gpu()
    return partial(backends.execute, backend=request.param)
