"""Training over a distribution of σ: domain randomisation, and DORAEMON (arXiv 2311.01885)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betaln, digamma

from pact_envs.harness.task import Task
from pact_envs.learners.baselines.learner import (
    BaselineState,
    InnerLearner,
    TrainFunction,
    Variant,
)
from pact_envs.learners.baselines.rounds import RoundBuffer
from pact_envs.policy import Policy
from pact_registry import DEFAULT_SIGMA, MAX_SIGMA
from pact_wrappers import Layer, wrap
from pact_wrappers.array_types import Actions, Bools, Floats, Info
from pact_wrappers.layer import EnvIndices
from pact_wrappers.validation import validate_integer, validate_number

INITIAL_BETA = (1.0, 20.0)  # nearly unharmed: the mean is a twentieth of the range
# One update's candidates, as factors on the two parameters. A grid cannot fail to converge.
_CANDIDATE_FACTORS = np.exp(np.mgrid[-1:1:81j, -1:1:81j].reshape(2, -1))


def dr(task: Task, learner: TrainFunction | None = None) -> Policy:
    """Train with σ drawn uniformly for each episode.

    Args:
        task: Its parameter `sigma_max` is the upper end of the range.
        learner: A training function. By default, the one that the parameter `learner` names.
    """
    inner = InnerLearner(task, learner, sigma_max=DEFAULT_SIGMA)
    sigma_max = validate_number("sigma_max", inner.baseline_params["sigma_max"], 0, MAX_SIGMA)
    return inner.train(inner.task.replace(sigma=(0.0, sigma_max)))


def doraemon(task: Task, learner: TrainFunction | None = None) -> Policy:
    """Train with σ drawn from a `Curriculum`.

    Args:
        task: Its parameters are the arguments of `Curriculum`.
        learner: A training function. By default, the one that the parameter `learner` names.
    """
    defaults = {"sigma_max": DEFAULT_SIGMA, "rate": 0.5, "kl": 0.05, "episodes": 100}
    inner = InnerLearner(task, learner, success=None, **defaults)
    state = task.load_state() or BaselineState(Curriculum(task.seed, **inner.baseline_params))
    return inner.train(Variant(inner.task, state))


class Curriculum:
    """The Beta distribution over σ of maximum entropy that keeps a success rate.

    Call it on an env to wrap that env.

    Args:
        seed: For the samples of σ.
        success: The minimum return of a successful episode.
        sigma_max: The upper end of the range.
        rate: The required fraction of successful episodes.
        kl: The maximum KL divergence of one update.
        episodes: The minimum number of episodes in each update.
    """

    def __init__(
        self, seed: int, success: float, sigma_max: float, rate: float, kl: float, episodes: int
    ) -> None:
        if success is None:
            raise ValueError(
                "DORAEMON needs the minimum return of a successful episode, such as "
                "--set success=40 on VMAS Balance"
            )
        self._success_return = validate_number("success", success)
        self._success_rate = validate_number("rate", rate, 0, 1)
        self.sigma_max = validate_number("sigma_max", sigma_max, 0, MAX_SIGMA)
        self._max_kl = validate_number("kl", kl, 0)
        self._episode_count = validate_integer("episodes", episodes, 2)
        self._rng = np.random.default_rng(seed)
        self.beta = np.array(INITIAL_BETA)
        self._outcomes: list[Floats] = []

    def __call__(self, env: Any) -> Any:
        return wrap(env, _CurriculumLayer(self, env.unwrapped.set_sigma), type(self))

    def sample_fractions(self, count: int) -> Floats:
        """Return shape (count, 2): σ as a fraction of `sigma_max`, and its log density."""
        fractions = self._rng.beta(self.beta[0], self.beta[1], count).clip(1e-9, 1 - 1e-9)
        return np.stack([fractions, _compute_log_density(self.beta[:, None], fractions)[0]], axis=1)

    def record_episodes(self, samples: Floats, returns: Floats) -> None:
        """Add finished episodes, with their rows of `sample_fractions`, and update when due."""
        self._outcomes.extend(np.column_stack([samples, returns >= self._success_return]))
        if len(self._outcomes) >= self._episode_count:
            self._update_beta(*np.transpose(self._outcomes))
            self._outcomes = []

    def _update_beta(self, fractions: Floats, log_density: Floats, succeeded: Floats) -> None:
        """Select the widest candidate that keeps the success rate, or else the most successful."""
        candidates = (self.beta[:, None] * _CANDIDATE_FACTORS).clip(1, 100)
        candidates = candidates[
            :, _compute_kl(self.beta[:, None], candidates) <= self._max_kl + 1e-12
        ]
        weights = np.exp(_compute_log_density(candidates, fractions) - log_density)
        rates = weights @ succeeded / weights.sum(1)
        entropy = -_compute_kl(candidates, np.ones((2, 1)))
        if (is_feasible := rates >= self._success_rate).any():
            self.beta = candidates[:, np.where(is_feasible, entropy, -np.inf).argmax()]
        elif rates.max() > 0:
            self.beta = candidates[:, rates.argmax()]


class _CurriculumLayer(Layer):
    """Sets each episode's σ through `set_sigma`, because an autoreset takes no options."""

    reads = ("first", "rewards")

    def __init__(self, curriculum: Curriculum, set_sigma: Callable[[Any, Any], None]) -> None:
        self._curriculum, self._set_sigma = curriculum, set_sigma

    def attach(self, actions: Actions, metadata: dict[str, Any], batch: int) -> Actions:
        self._samples, self._returns = np.zeros((batch, 2)), np.zeros(batch)
        self._has_stepped: Bools = np.zeros(batch, bool)
        self._rounds = RoundBuffer(batch)
        return actions

    def observe(self, info: Info, env_indices: EnvIndices) -> None:
        self._returns[env_indices] += info["rewards"].mean(1)
        is_first = info["first"][:, 0] > 0
        self._has_stepped[env_indices] |= ~is_first
        if is_first.any():
            started = np.arange(len(self._returns))[env_indices][is_first]
            ended = started[self._has_stepped[started]]
            outcomes = np.column_stack([self._samples[ended], self._returns[ended]])
            if (episodes := self._rounds.add_samples(ended, outcomes)) is not None:
                self._curriculum.record_episodes(episodes[:, :2], episodes[:, 2])
            self._samples[started] = self._curriculum.sample_fractions(len(started))
            self._returns[started], self._has_stepped[started] = 0, False
            self._set_sigma(started, self._curriculum.sigma_max * self._samples[started, 0])


def _compute_log_density(beta: Floats, fractions: Floats) -> Floats:
    """Return shape (distributions, fractions), for parameters of shape (2, distributions)."""
    a, b = beta[..., None]
    return (a - 1) * np.log(fractions) + (b - 1) * np.log1p(-fractions) - betaln(a, b)


def _compute_kl(p: Floats, q: Floats) -> Floats:
    """Return KL(p ‖ q) between Beta distributions, whose parameters have shape (2, ...)."""
    return betaln(*q) - betaln(*p) + ((p - q) * (digamma(p) - digamma(p.sum(0)))).sum(0)
