import time

import vecexplore as vx
from tests.tracing.test_trace import SPIN


def test_a_kernel_that_hangs_can_be_cancelled_and_the_next_run_works():
    stuck = vx.explore(SPIN, "")
    stuck.backend = "cpu"
    stuck.run()
    while "running" not in stuck._progress["text"]:
        assert stuck._progress["busy"], stuck._progress["text"]
        time.sleep(0.05)
    stuck.cancel()
    assert stuck.wait() and stuck.timings == []

    healthy = vx.explore("axpy", n=64)
    healthy.run()
    assert healthy.wait() and healthy.timings[0]["correct"]
