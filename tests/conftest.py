import os

from hypothesis import HealthCheck, settings

# Seeded and quick by default. For a longer hunt: VECEXPLORE_EXAMPLES=2000 pytest tests/passes
examples = int(os.environ.get("VECEXPLORE_EXAMPLES", 0))
settings.register_profile(
    "vecexplore",
    max_examples=examples or 25,
    derandomize=not examples,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("vecexplore")
