"""Orders the samples of a batch of envs independently of their outcomes."""

from collections import deque

import numpy as np

from pact_wrappers.array_types import Floats, Ints


class RoundBuffer:
    """Holds each env's k-th sample until every env has one. Those samples are the k-th round.

    The order of arrival depends on the outcome: episodes that fail early end before the others.
    """

    def __init__(self, batch: int) -> None:
        self._queues: list[deque[Floats]] = [deque() for _ in range(batch)]

    def add_samples(self, env_indices: Ints, samples: Floats) -> Floats | None:
        """Add one sample for each of `env_indices`, and return the round that they complete."""
        for env_index, sample in zip(env_indices, samples, strict=True):
            self._queues[env_index].append(sample)
        return np.array([queue.popleft() for queue in self._queues]) if all(self._queues) else None
