"""Selection of the engine for CPU threads."""

from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.engines.threads import ThreadEngine
from fastw2v.model.base import Model


def create_cpu_engine(model: Model, thread_count: int, deterministic: bool) -> ThreadEngine:
    """Return a `HogwildEngine` if possible: on one thread it is deterministic too."""
    if deterministic and min(thread_count, model.max_threads) > 1:
        from fastw2v.engines.deterministic.engine import DeterministicEngine

        return DeterministicEngine(model, thread_count)
    return HogwildEngine(model, thread_count)
