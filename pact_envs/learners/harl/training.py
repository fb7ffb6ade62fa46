"""`train`: HARL's heterogeneous-agent algorithms, on every task."""

import io
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing, redirect_stdout
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from harl.utils.configs_tools import get_defaults_yaml_args, update_args

from pact_envs.harness.task import Task
from pact_envs.learners.common.parameters import (
    fit_rollout_to_budget,
    validate_choice,
    validate_parameter_names,
)
from pact_envs.learners.harl.env import HarlEnv
from pact_envs.learners.harl.runner import ENV_FAMILY, make_runner
from pact_envs.learners.standardised import ObservationNormalizer, Standardised
from pact_envs.policy import Policy
from pact_wrappers.validation import validate_boolean, validate_integer

ALGORITHMS = ("happo", "hatrpo", "haa2c", "hasac")
DEFAULTS = {"algorithm": "happo", "num_envs": 20, "rollout": 50, "anneal_lr": True}
# Refused, because `HarlPolicy` keeps no recurrent state.
RECURRENT_KEYS = {"use_recurrent_policy", "use_naive_recurrent_policy"}


def train(task: Task) -> Policy:
    """Train `algorithm`. Other parameters are the keys under `model` and `algo` in HARL's files."""
    params: dict[str, Any] = DEFAULTS | task.params
    name = validate_choice("algorithm", params["algorithm"], ALGORITHMS)
    config, _ = get_defaults_yaml_args(name, ENV_FAMILY)
    known = {*DEFAULTS, *config["model"], *config["algo"]} - RECURRENT_KEYS
    validate_parameter_names(task.params, known, name)
    num_envs, rollout = fit_rollout_to_budget(task.steps, params["num_envs"], params["rollout"])
    warmup_steps = min(config["train"].get("warmup_steps", 0), task.steps // 4)
    if "batch_size" in params:  # HARL samples without replacement, from the first update on
        buffered_steps = (warmup_steps // num_envs + rollout) * num_envs
        validate_integer("batch_size", params["batch_size"], 1, buffered_steps)
    with tempfile.TemporaryDirectory() as log_directory, redirect_stdout(io.StringIO()):
        settings = {
            "seed": task.seed,
            "cuda": False,
            "torch_threads": torch.get_num_threads(),
            "n_rollout_threads": num_envs,
            "episode_length": rollout,
            "train_interval": rollout,
            "warmup_steps": warmup_steps,
            "num_env_steps": task.steps - warmup_steps,
            "buffer_size": min(task.steps, config["algo"].get("buffer_size", 0)),
            "batch_size": min(warmup_steps, config["algo"].get("batch_size", 0)),
            "use_linear_lr_decay": validate_boolean("anneal_lr", params["anneal_lr"]),
            "use_eval": False,
            "log_dir": log_directory,
            "log_interval": sys.maxsize,
            "eval_interval": sys.maxsize,
        }
        update_args(settings | task.params, config)
        env = Standardised(task.vector_env(num_envs, autoreset_mode=AutoresetMode.DISABLED))
        with closing(make_runner(name, config, HarlEnv(env))) as runner:
            runner.run()
    return HarlPolicy(runner, env.scale)


class HarlPolicy:
    """A runner's actors as a policy on the joint view.

    Attributes:
        runner: The finished runner. A pickle omits it, with its envs and its buffers.
    """

    def __init__(self, runner: Any, normalizer: ObservationNormalizer) -> None:
        self.runner, self._actors, self._normalizer = runner, runner.actor, normalizer
        self._is_off_policy = runner.args["algo"] == "hasac"
        self._is_continuous = isinstance(runner.envs.action_space[0], Box)

    def __call__(self, obs: Any, info: Mapping[str, Any]) -> Any:
        with torch.no_grad():
            rows = zip(self._actors, self._normalizer(obs)[:, None], strict=True)
            actions = np.concatenate([self._select_action(*row).numpy() for row in rows])
        return actions if self._is_continuous else actions[:, 0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"runner": None}

    def _select_action(self, actor: Any, obs: Any) -> Any:
        if self._is_off_policy:
            return actor.get_actions(obs, stochastic=False)
        unused = np.zeros(1, np.float32)  # the recurrent state and its mask
        return actor.act(obs, unused, unused, deterministic=True)[0]
