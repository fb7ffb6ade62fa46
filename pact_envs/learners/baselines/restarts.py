"""Quickest change detection (arXiv 2410.13772): restart the learner when its rewards drop."""

import math
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from pact_envs.harness.task import Task
from pact_envs.learners.baselines.learner import (
    BaselineState,
    InnerLearner,
    TrainFunction,
    Variant,
)
from pact_envs.learners.baselines.rounds import RoundBuffer
from pact_envs.policy import Policy
from pact_wrappers import Layer, wrap
from pact_wrappers.array_types import Actions, Floats, Info
from pact_wrappers.layer import EnvIndices
from pact_wrappers.validation import validate_number

WINDOW = 4096  # samples, which bounds the cost of a test
MIN_SEGMENT = 10  # samples on each side of a change; fewer would rely on Gaussian tails


def qcd(task: Task, learner: TrainFunction | None = None) -> Policy:
    """Train, and at each detected drop train a new learner on the rest of the budget.

    Args:
        task: Its parameters are `delta`, the test's level, and `reserve`, the final fraction of
            the budget, in which the learner is never restarted.
        learner: A training function. By default, the one that the parameter `learner` names.
    """
    inner = InnerLearner(task, learner, delta=0.01, reserve=0.25)
    delta = validate_number("delta", inner.baseline_params["delta"], 1e-300, 1)
    reserve = validate_number("reserve", inner.baseline_params["reserve"], 0.01, 1)
    state = task.load_state() or BaselineState(
        ChangeDetector(delta, reserve * task.steps, task.seed, task.steps_used, task.steps)
    )
    while True:
        detector = state.baseline
        attempt = inner.task.replace(seed=detector.seed, steps=detector.steps)
        with suppress(_ChangeDetected):
            return inner.train(Variant(attempt, state, detector.first_step))
        seed = int(np.random.default_rng(detector.seed).integers(2**31))
        remaining_steps = detector.first_step + detector.steps - task.steps_used
        state = BaselineState(
            ChangeDetector(delta, detector.reserve_steps, seed, task.steps_used, remaining_steps)
        )


def detect_drop(samples: Floats, delta: float) -> bool:
    """Return whether a Gaussian generalised likelihood-ratio test finds one drop in the mean."""
    n = len(samples)
    if n < 2 * MIN_SEGMENT or (variance := samples.var()) < 1e-18:
        return False
    split = np.arange(MIN_SEGMENT, n - MIN_SEGMENT + 1)
    excess = np.cumsum(samples - samples.mean())[split - 1].clip(min=0)
    explained = (excess**2 / (split * (n - split))).max() / variance
    return -n / 2 * math.log(max(1 - explained, 1e-300)) > math.log(4 * n**1.5 / delta)


class _ChangeDetected(Exception):
    """Unwinds the learner's training loop."""


class ChangeDetector:
    """Tests the rewards of one learner, over all its envs. Call it on an env to wrap that env.

    Args:
        delta: The test's level.
        reserve_steps: The final steps of the budget, in which no change is reported.
        seed: The learner's seed.
        first_step: The run's `steps_used` when the learner started.
        steps: The learner's budget.
    """

    def __init__(
        self, delta: float, reserve_steps: float, seed: int, first_step: int, steps: int
    ) -> None:
        self.delta, self.reserve_steps = delta, reserve_steps
        self.seed, self.first_step, self.steps = seed, first_step, steps
        self.remaining_steps = steps
        self._samples: deque[float] = deque(maxlen=WINDOW)

    def __call__(self, env: Any) -> Any:
        return wrap(env, _RewardSamplingLayer(self, env.unwrapped.max_cycles), type(self))

    def add_samples(self, samples: Floats) -> None:
        """Add mean rewards, and interrupt the learner if the test finds a drop."""
        self._samples.extend(samples)
        can_restart = self.remaining_steps > self.reserve_steps
        if can_restart and detect_drop(np.array(self._samples), self.delta):
            raise _ChangeDetected


class _RewardSamplingLayer(Layer):
    """A sample is one env's mean reward over `block_length` steps."""

    reads = ("first", "rewards")

    def __init__(self, detector: ChangeDetector, block_length: int) -> None:
        self._detector, self._block_length = detector, block_length

    def attach(self, actions: Actions, metadata: dict[str, Any], batch: int) -> Actions:
        self._reward_sums, self._step_counts = np.zeros(batch), np.zeros(batch, int)
        self._rounds = RoundBuffer(batch)
        return actions

    def observe(self, info: Info, env_indices: EnvIndices) -> None:
        is_step = info["first"][:, 0] == 0
        self._detector.remaining_steps -= int(is_step.sum())
        self._reward_sums[env_indices] += info["rewards"].mean(1)
        self._step_counts[env_indices] += is_step
        if (is_full := self._step_counts == self._block_length).any():
            samples = self._reward_sums[is_full] / self._block_length
            self._reward_sums[is_full], self._step_counts[is_full] = 0, 0
            round_samples = self._rounds.add_samples(np.flatnonzero(is_full), samples)
            if round_samples is not None:
                self._detector.add_samples(round_samples)
