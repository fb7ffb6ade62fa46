"""Deep FP (DEDA-FP; arXiv 2510.22158): fictitious play with a learnt average policy."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pact_envs.algorithms.common.collector import Collector, EnvTransition
from pact_envs.algorithms.common.config import (
    SINGLE_STEP,
    PositiveFloat,
    PositiveInt,
    Presets,
    UnitFloat,
)
from pact_envs.algorithms.common.controller import Controller, TensorMap
from pact_envs.algorithms.common.optimizer import ClippedAdam
from pact_envs.algorithms.common.replay import ReservoirBuffer
from pact_envs.algorithms.common.team import Team
from pact_envs.algorithms.on_policy.core import PPOConfig, PPOLearner
from pact_envs.algorithms.on_policy.flow import ConditionalFlow
from pact_envs.algorithms.on_policy.models import (
    ACTOR_OUTPUT_GAIN,
    ActorController,
    StochasticActor,
)
from pact_envs.harness.task import Task

MAX_DENSITY = 10.0  # the cap in the PACT authors' VMAS port


@dataclass(frozen=True)
class DeepFPConfig(PPOConfig):
    """Deep FP's parameters. A sample is one step of the whole team.

    Attributes:
        rounds: K, the number of rounds of fictitious play. They share the budget equally.
        learner_fraction: The fraction of the agents that play the best response in an episode.
            At least one does.
        round_samples: The samples that each round adds to the reservoir.
        reservoir_size: The samples that the average policy is fitted on.
        fit_steps: The gradient steps for the average policy in each round. The flow takes half.
        fit_batch_size: The agents' observations in each of those steps.
        fit_lr: The learning rate of those steps.
        flow_layers: The number of the flow's coupling layers.
    """

    PRESETS: ClassVar[Presets] = {SINGLE_STEP: {"fit_steps": 50, "fit_lr": 1e-2}}

    anneal_lr: bool = False
    rounds: PositiveInt = 10
    learner_fraction: UnitFloat = 0.5
    round_samples: PositiveInt = 2000
    reservoir_size: PositiveInt = 20_000
    fit_steps: PositiveInt = 200
    fit_batch_size: PositiveInt = 1024
    fit_lr: PositiveFloat = 1e-3
    flow_layers: PositiveInt = 4


class TimedController(ActorController):
    """Appends t, the step as a fraction of the episode's limit. Discrete actions are sampled."""

    def __init__(self, team: Team, actor: StochasticActor) -> None:
        super().__init__(team, actor)
        self.is_stochastic = team.is_discrete  # an equilibrium may be a mixed strategy

    def make_memory(self, num_envs: int) -> TensorMap:
        return {"time": self.make_zeros(num_envs, 1)}

    def update_memory(self, memory: TensorMap, actions: Tensor, info: TensorMap) -> None:
        if not self.team.single_step_episodes:
            memory["time"] = memory["time"] + 1 / self.team.max_cycles

    def make_inputs(self, obs: Tensor, memory: TensorMap) -> Tensor:
        return torch.cat([self.normalizer(obs), memory["time"]], -1)


class BestResponseController(TimedController):
    """Some agents of each episode play the best response, and the rest the average policy.

    The best response also reads the population: the flow's density of the observation, or the
    average policy's mean action on single-step episodes.
    """

    mean_action: Tensor

    def __init__(
        self, actor: StochasticActor, average: TimedController, config: DeepFPConfig
    ) -> None:
        super().__init__(team := actor.team, actor)
        self.average_actor, self.normalizer = average.actor, average.normalizer
        self.learner_count = max(1, round(config.learner_fraction * team.n_agents))
        self.flow = ConditionalFlow(
            team.observation_size, config.flow_layers, config.hidden // 2 + 1
        )
        self.register_buffer("mean_action", torch.zeros(team.action_size))

    def make_memory(self, num_envs: int) -> TensorMap:
        return super().make_memory(num_envs) | {"is_learner": self.make_zeros(num_envs).bool()}

    def make_inputs(self, obs: Tensor, memory: TensorMap) -> Tensor:
        obs, time = self.normalizer(obs), memory["time"]
        if self.team.single_step_episodes:
            population = self.mean_action.expand(*obs.shape[:-1], -1)
        else:  # per dimension, since the joint density is nearly always 0 or past the cap
            log_density = self.flow(obs, time)[..., None] / obs.shape[-1]
            population = log_density.clamp(max=math.log(MAX_DENSITY)).exp()
        return torch.cat([obs, time, population], -1)

    def act(self, obs: Tensor, memory: TensorMap, explore: bool) -> tuple[Tensor, TensorMap]:
        ranks = torch.rand(obs.shape[:2], device=obs.device).argsort(-1)
        is_first_step = memory["time"][..., 0] == 0
        is_learner = torch.where(is_first_step, ranks < self.learner_count, memory["is_learner"])
        memory["is_learner"] = is_learner
        actions, extras = super().act(obs, memory, explore=True)
        average_inputs = extras["inputs"][..., : obs.shape[-1] + 1]
        average_actions = self.average_actor(average_inputs)[0].sample()
        mask = is_learner if self.team.is_discrete else is_learner[..., None]
        extras |= {"actions": actions, "weights": is_learner.float()}
        return torch.where(mask, actions, average_actions), extras


class DeepFP(PPOLearner[DeepFPConfig]):
    """Trains a best response to the average policy, and returns the average policy."""

    config_class = DeepFPConfig
    controller: BestResponseController

    def __init__(self, task: Task, config: DeepFPConfig, team: Team) -> None:
        super().__init__(task, config, team)
        self.reservoir = ReservoirBuffer(config.reservoir_size)
        self.round_states = ReservoirBuffer(config.round_samples)
        self.average_optimizer, self.flow_optimizer = (
            ClippedAdam(module.parameters(), config.fit_lr, config.max_grad_norm)
            for module in (self.average.actor, self.controller.flow)
        )
        self._fit_batch_size = -(-config.fit_batch_size // team.n_agents)

    @property
    def input_size(self) -> int:
        team = self.team
        return team.observation_size + 1 + (team.action_size if team.single_step_episodes else 1)

    def make_controller(self, task: Task) -> BestResponseController:
        team = self.team
        sizes = team.observation_size + 1, self.config.count_actor_outputs(team)
        network = self.make_network(team.n_agents, *sizes, ACTOR_OUTPUT_GAIN)
        self.average = TimedController(team, self.make_actor(network))
        return BestResponseController(self.make_actor(), self.average, self.config)

    def get_scored_controller(self) -> Controller:
        return self.average

    def record_step(self, transition: EnvTransition, collector: Collector) -> TensorMap:
        weights, time = transition.extras["weights"], transition.memory["time"]
        self.round_states.add(obs=transition.obs, time=time, weights=weights)
        return {}

    def run_iteration(self, collector: Collector) -> dict[str, float]:
        metrics = super().run_iteration(collector)
        rounds, total = self.config.rounds, self.iteration_count
        if (self.iteration + 1) * rounds // total > self.iteration * rounds // total:
            metrics |= self.fit_average_policy()
            metrics |= self.fit_population()
            self.round_states = ReservoirBuffer(self.config.round_samples)
        return metrics

    def fit_average_policy(self) -> dict[str, float]:
        """Add the finished best response's actions to the reservoir, and fit to all rounds'."""
        rows = self.round_states.sample(self.config.round_samples)
        with torch.no_grad():
            distribution, _ = self.actor(self.controller.make_inputs(rows["obs"], rows))
        self.reservoir.add(**rows, actions=distribution.sample())
        for step in range(self.config.fit_steps):
            self.average_optimizer.lr = self.config.fit_lr * (1 - step / self.config.fit_steps)
            rows = self.reservoir.sample(self._fit_batch_size)
            distribution, _ = self.average.actor(self.average.make_inputs(rows["obs"], rows))
            log_probs = distribution.compute_log_prob(rows["actions"])
            loss = self.average_optimizer.minimize(-(log_probs * rows["weights"]).mean())
        return {"average_policy_loss": loss}

    def fit_population(self) -> dict[str, float]:
        """Fit the population model to the average policy."""
        controller = self.controller
        if self.team.single_step_episodes:
            actions = self.team.encode_actions(
                self.reservoir.sample(self._fit_batch_size)["actions"]
            )
            controller.mean_action = actions.mean((0, 1))
            return {}
        has_average_agents = controller.learner_count < self.team.n_agents
        for _ in range(-(-self.config.fit_steps // 2)):
            rows = self.round_states.sample(self._fit_batch_size)
            log_density = controller.flow(controller.normalizer(rows["obs"]), rows["time"])
            weights = 1 - rows["weights"] if has_average_agents else rows["weights"]
            loss = self.flow_optimizer.minimize(-(log_density * weights).mean())
        return {"flow_loss": loss}


LEARNER = DeepFP
