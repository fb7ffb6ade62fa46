"""The VMAS tasks with `compile=True`, against VMAS."""

from collections.abc import Iterator

import torch

from benchmarks.timing import Timing
from benchmarks.vmas import ENV_IDS, compare_views

GOALS = {1: 5, 64: 5, 1024: 3, 4096: 3}  # by the number of envs


def run_benchmarks() -> Iterator[Timing]:
    torch.set_num_threads(1)
    for scenario in ENV_IDS:
        for batch, goal in GOALS.items():
            yield from compare_views(scenario, batch, goal, compile=True)
