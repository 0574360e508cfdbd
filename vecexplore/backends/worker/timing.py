"""How many times to run something before its median time can be believed."""

import time
from collections.abc import Callable
from statistics import median

WARM_UP_SECONDS = 0.03
BUDGET_SECONDS = 0.3
SLOW_SECONDS = 3.0
"""Past this much sampling, fewer than `MIN_SAMPLES` must do."""
MIN_SAMPLES = 5
MAX_SAMPLES = 400
_STEADY_SAMPLES = 20
_STEADY_RATIO = 1.01


def sample(
    run: Callable[[], float], first_seconds: float, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """What `run` returns, call after call. It has run once already, in `first_seconds`."""
    start = clock()
    while first_seconds < BUDGET_SECONDS and clock() - start < WARM_UP_SECONDS:
        run()
    start = clock()
    samples = [run()]
    while not _enough(samples, clock() - start):
        samples.append(run())
    return samples


def _enough(samples: list[float], seconds: float) -> bool:
    if len(samples) < MIN_SAMPLES:
        return seconds >= SLOW_SECONDS
    if seconds >= BUDGET_SECONDS or len(samples) >= MAX_SAMPLES:
        return True
    return seconds >= BUDGET_SECONDS / 3 and len(samples) >= _STEADY_SAMPLES and _steady(samples)


def _steady(samples: list[float]) -> bool:
    """The earlier and the later half tell the same story."""
    half = len(samples) // 2
    low, high = sorted((median(samples[:half]), median(samples[half:])))
    return high <= low * _STEADY_RATIO
