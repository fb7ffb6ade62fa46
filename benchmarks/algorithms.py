"""Training speed against BenchMARL's, on one core, with equal networks, batches and epochs."""

import logging
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.timing import ROUNDS, Timing
from pact_envs.algorithms import load_learner_class
from pact_envs.algorithms.common.config import make_config
from pact_envs.algorithms.common.networks import make_mlp
from pact_envs.algorithms.common.training import make_learner
from pact_envs.algorithms.off_policy.core import TwinCritic
from pact_envs.algorithms.off_policy.isac import SACConfig, SACLearner
from pact_envs.algorithms.on_policy.mappo import MAPPO
from pact_envs.harness.task import Task
from pact_envs.utils.extras import is_installed
from pact_registry import lookup

ENV_ID = "pact/VMAS-Balance-v0"
HIDDEN = 64
NUM_ENVS, ROLLOUT, EPOCHS, MINIBATCHES = 512, 16, 2, 8  # mappo's defaults on Balance
UPDATES, BATCH_SIZE = 25, 256
FRAMES = NUM_ENVS * ROLLOUT


class CentralCriticSAC(SACLearner[SACConfig]):
    """`isac` with the networks of MASAC: twin critics on the team's observations and actions."""

    def make_critic(self) -> nn.Module:
        size = self.team.n_agents * (self.input_size + self.team.action_size)
        return make_mlp(self.config, 1, size, 1, gain=0.1)

    def compute_q_values(self, critic: TwinCritic, inputs: Tensor, actions: Tensor) -> Tensor:
        values = critic(torch.cat([inputs, actions], -1).flatten(-2))
        return values.expand(-1, -1, self.team.n_agents)


def run_benchmarks() -> Iterator[Timing]:
    if not all(map(is_installed, ("benchmarl", "vmas"))):
        return
    from benchmarl.algorithms import MappoConfig, MasacConfig

    torch.set_num_threads(1)
    logging.getLogger("torchrl").setLevel(logging.WARNING)  # it writes to the table's stream
    params = {
        "num_envs": NUM_ENVS,
        "rollout": ROLLOUT,
        "epochs": EPOCHS,
        "minibatches": MINIBATCHES,
    }
    settings = {
        "on_policy_n_envs_per_worker": NUM_ENVS,
        "on_policy_collected_frames_per_batch": FRAMES,
        "on_policy_n_minibatch_iters": EPOCHS,
        "on_policy_minibatch_size": FRAMES // MINIBATCHES,
    }
    # 13 iterations are two whole episodes, so the mean includes each side's resets.
    learners = [(MAPPO, {}), (MAPPO, {"compile": True})]
    seconds = _time_iterations(MappoConfig, settings, learners, params, round_count=13)
    labels = ["BenchMARL's MAPPO on VMAS's `balance`", "`mappo` on harmed Balance with PACT"]
    labels.append("the same with `compile=True`")
    yield from _make_rows("a training step", labels, seconds, FRAMES, goal=4)

    params = {"num_envs": BATCH_SIZE, "rollout": 1, "updates": UPDATES, "batch_size": BATCH_SIZE}
    settings = {
        "off_policy_n_envs_per_worker": BATCH_SIZE,
        "off_policy_collected_frames_per_batch": BATCH_SIZE,
        "off_policy_n_optimizer_steps": UPDATES,
        "off_policy_train_batch_size": BATCH_SIZE,
        "off_policy_memory_size": 10_000,
    }
    params["warmup_steps"] = 0
    learners = [(CentralCriticSAC, {}), (SACLearner, {}), (load_learner_class("matd3"), {})]
    seconds = _time_iterations(MasacConfig, settings, learners, params, ROUNDS)
    labels = ["BenchMARL's MASAC", "SAC with MASAC's critics", "`isac`", "`matd3`"]
    yield from _make_rows("an off-policy update", labels, seconds, UPDATES, goal=2)


def _make_rows(
    case: str, labels: list[str], seconds: list[float], units: int, goal: float
) -> Iterator[Timing]:
    for index, (label, value) in enumerate(zip(labels, seconds, strict=True)):
        yield Timing(case, label, 1e6 * value / units, seconds[0] / value, goal if index else None)


def _time_iterations(
    benchmarl_config: Any,
    settings: Mapping[str, int],
    learners: list[tuple[Any, dict[str, Any]]],
    params: Mapping[str, int],
    round_count: int,
) -> list[float]:
    """Return the mean CPU seconds of an iteration: BenchMARL's, then each learner's.

    `learners` holds classes, each with its env's keywords.
    Ours run inside BenchMARL's callback, so that the iterations alternate. The first is a warm-up.
    """
    runs = []
    for learner_class, env_kwargs in learners:
        task = Task(ENV_ID, steps=10**7, stack="pact", env_kwargs=env_kwargs)
        own_params = {**params, "hidden": HIDDEN, "layers": 2, "share_parameters": True}
        config = make_config(
            learner_class.config_class,
            learner_class.__name__,
            own_params,
            lookup(ENV_ID)[0],
            task.steps,
        )
        runs.append(make_learner(learner_class, task, config))
    timestamps = []

    def run_own_iterations() -> None:
        timestamps.append(time.process_time())
        for learner, collector in runs:
            learner.run_iteration(collector)
            learner.iteration += 1
            timestamps.append(time.process_time())

    _run_benchmarl(benchmarl_config, settings, round_count + 1, run_own_iterations)
    for _, collector in runs:
        collector.env.close()
    durations = [end - start for start, end in pairwise(timestamps[len(runs) :])]
    return [statistics.mean(durations[index :: len(runs) + 1]) for index in range(len(runs) + 1)]


def _run_benchmarl(
    config_class: Any, settings: Mapping[str, int], iterations: int, callback: Callable[[], None]
) -> None:
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Experiment, ExperimentConfig
    from benchmarl.experiment.callback import Callback
    from benchmarl.models import MlpConfig

    class IterationCallback(Callback):
        def on_train_end(self, training_td: Any, group: str) -> None:
            callback()

        def __reduce__(self) -> tuple[Any, ...]:  # BenchMARL pickles its callbacks
            return Callback, ()

    model = replace(
        MlpConfig.get_from_yaml(), num_cells=[HIDDEN] * 2, activation_class=torch.nn.ReLU
    )
    with (
        tempfile.TemporaryDirectory() as output_directory,
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
    ):
        config = replace(
            ExperimentConfig.get_from_yaml(),
            **settings,
            evaluation=False,
            evaluation_episodes=1,
            loggers=[],
            create_json=False,
            save_folder=output_directory,
            max_n_iters=iterations,
            max_n_frames=None,
            exploration_anneal_frames=1,
        )
        task, algorithm = VmasTask.BALANCE.get_from_yaml(), config_class.get_from_yaml()
        Experiment(task, algorithm, model, 0, config, callbacks=[IterationCallback()]).run()
