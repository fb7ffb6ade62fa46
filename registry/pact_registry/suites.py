"""The suites: the defaults of `pact-envs bench`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Suite:
    """A grid of runs.

    Attributes:
        benchmarks: The ids of its tasks.
        stacks: The names of its stacks.
        seeds: The number of seeds.
        steps: A run's training budget.
        days: The budget on a task with single-step episodes, where a step is a simulated day.
        sigmas: The severities.
        env_kwargs: One set of env keywords for each variant of a task.
        episodes: The number of scored episodes by id, where it is not the task's own.
        paper_observe: Whether each task's `paper_observe` keys are appended to the observations.
        installed_only: Whether to skip a task whose simulator is missing. Otherwise it is an error.
    """

    benchmarks: tuple[str, ...]
    stacks: tuple[str, ...]
    seeds: int
    steps: int
    days: int
    sigmas: tuple[float, ...] = (0.0, 3.0)
    env_kwargs: tuple[Mapping[str, Any], ...] = ({},)
    episodes: Mapping[str, int] = field(default_factory=dict)
    paper_observe: bool = False
    installed_only: bool = True


_FEEDER, _BALANCE, _ANT, _URB = (
    "pact/MAPDN-Oberrhein-v0",
    "pact/VMAS-Balance-v0",
    "pact/Ant-v0",
    "pact/URB-v0",
)
SENSOR_FAULTS: Mapping[str, tuple[float, ...]] = {
    "shortfall_noise": (0.03, 0.1, 0.3),
    "shortfall_delay": (1, 3, 10),
    "broadcast_dropout": (0.1, 0.3, 0.6),
    "coupling_error": (0.1, 0.3, 0.6),
}

SUITES: Mapping[str, Suite] = {
    "standard": Suite(
        benchmarks=(_FEEDER, _BALANCE, _ANT, _URB),
        stacks=("none",),
        seeds=5,
        steps=100_000,
        days=1_000,
    ),
    "smoke": Suite(
        benchmarks=("pact/MAPDN-v0", _BALANCE, _ANT, _URB),
        stacks=("none", "pact"),
        seeds=3,
        steps=2_000,
        days=20,
        # URB plays a whole cycle whatever the count, so all its days are scored.
        episodes={"pact/MAPDN-v0": 4, _FEEDER: 4, _BALANCE: 4, _ANT: 2},
    ),
    # The σ, seeds and observations are the paper's. The budgets are this project's.
    "paper": Suite(
        benchmarks=(_FEEDER, _BALANCE, _ANT, _URB),
        stacks=("none", "pact"),
        seeds=5,
        steps=3_000_000,
        days=4_000,
        paper_observe=True,
        installed_only=False,
    ),
    # The tasks whose validity card passes in the reference runs, with those runs' settings.
    "core": Suite(
        benchmarks=(_FEEDER, _ANT, _URB),
        stacks=("none", "pact"),
        seeds=5,
        steps=300_000,
        days=1_000,
        paper_observe=True,
    ),
    # No fault, and then one fault at a time.
    "robustness": Suite(
        benchmarks=(_FEEDER, _BALANCE),
        stacks=("none", "eso", "urls", "pact", "kalman", "adaptive", "oracle"),
        seeds=3,
        steps=100_000,
        days=1_000,
        sigmas=(3.0,),
        env_kwargs=({}, *({key: size} for key, sizes in SENSOR_FAULTS.items() for size in sizes)),
    ),
}
