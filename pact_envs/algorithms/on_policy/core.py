"""The on-policy core: rollouts, generalised advantage estimation and the PPO update."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from pact_envs.algorithms.common.collector import Collector, EnvTransition
from pact_envs.algorithms.common.config import (
    FEEDER,
    MUJOCO,
    SINGLE_STEP,
    VMAS,
    FiniteFloat,
    LearnerConfig,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    Presets,
    UnitFloat,
)
from pact_envs.algorithms.common.controller import TensorMap
from pact_envs.algorithms.common.learner import Learner
from pact_envs.algorithms.common.optimizer import ClippedAdam
from pact_envs.algorithms.common.team import Team
from pact_envs.algorithms.on_policy.models import (
    ACTOR_OUTPUT_GAIN,
    ActorController,
    SequenceNetwork,
    StochasticActor,
    make_feed_forward_network,
)
from pact_envs.harness.task import Task


@dataclass(frozen=True)
class OnPolicyConfig(LearnerConfig):
    """The parameters of every on-policy algorithm.

    Attributes:
        epochs: The passes over each rollout.
        minibatches: The gradient steps in each pass. A minibatch holds whole teams.
        gae_lambda: The λ of generalised advantage estimation.
        entropy_coef: The weight of the entropy bonus.
        initial_log_std: The initial log deviation of a continuous action, whose bounds are ±1.
        state_dependent_std: Whether the actor's network also outputs an offset to that logarithm.
        anneal_lr: Whether the learning rate decays linearly to 0.
    """

    PRESETS: ClassVar[Presets] = {
        VMAS: {"num_envs": 512, "rollout": 16, "epochs": 2, "minibatches": 8, "lr": 3e-3},
        FEEDER: {
            "num_envs": 128,
            "rollout": 16,
            "epochs": 2,
            "lr": 2e-3,
            "minibatches": 8,
            "hidden": 32,
            "activation": "tanh",
            # With less noise, the harmed feeder stays in its saturated state for most of a run.
            "initial_log_std": -1.4,
        },
        # With a smaller initial deviation, the Ant converges to standing still.
        MUJOCO: {"minibatches": 8, "activation": "tanh", "state_dependent_std": True},
        SINGLE_STEP: {
            "num_envs": 1,
            "rollout": 16,
            "minibatches": 1,
            "hidden": 16,
            "lr": 3e-3,
            "entropy_coef": 0.01,
        },
    }

    num_envs: PositiveInt = 64
    rollout: PositiveInt = 32
    max_grad_norm: PositiveFloat = 1.0
    epochs: PositiveInt = 4
    minibatches: PositiveInt = 4
    gae_lambda: UnitFloat = 0.9
    entropy_coef: NonNegativeFloat = 0.0
    initial_log_std: FiniteFloat = -0.5
    state_dependent_std: bool = False
    anneal_lr: bool = True

    def count_actor_outputs(self, team: Team) -> int:
        """Return the output size of the network of a `StochasticActor`."""
        return team.action_size * (2 if self.state_dependent_std and not team.is_discrete else 1)


@dataclass(frozen=True)
class PPOConfig(OnPolicyConfig):
    """Adds `clip_range`: how far from 1 the probability ratio may move before it is clipped."""

    clip_range: PositiveFloat = 0.2


OnPolicyConfigT = TypeVar("OnPolicyConfigT", bound=OnPolicyConfig)
PPOConfigT = TypeVar("PPOConfigT", bound=PPOConfig)


def compute_gae(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    ended: Tensor,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """Return generalised advantage estimates of shape (steps, num_envs, n).

    Args:
        rewards: Shape (steps, num_envs, n).
        values: The value of each step's observation, of the same shape.
        next_values: The value of the observation after it: the final one where the episode ended.
        terminated: Shape (steps, num_envs): where `next_values` counts as 0.
        ended: Shape (steps, num_envs): where the episode was terminated or truncated.
        gamma: The discount.
        gae_lambda: The decay of later steps' errors.
    """
    advantages = rewards + gamma * next_values * ~terminated[..., None] - values
    decay = gamma * gae_lambda * ~ended[..., None]
    for step in reversed(range(len(rewards) - 1)):
        advantages[step].addcmul_(decay[step], advantages[step + 1])
    return advantages


def select_sequences(batch: TensorMap, indices: Tensor) -> TensorMap:
    """Return the sequences of a batch at `indices`, of shape (count,)."""
    return {key: tensor.index_select(1, indices) for key, tensor in batch.items()}


class OnPolicyLearner(Learner[OnPolicyConfigT]):
    """An actor and a critic that are updated on each rollout. A subclass defines the actor's loss.

    A batch is a `TensorMap` of sequences, each of shape (sequence_length, count, ...). The keys
    that end in `_state` hold only the first step. Its keys are `inputs`, `actions`, `log_probs`,
    `advantages`, `returns` and `resets`, and those that the controller or `record_step` adds.
    The optional `weights` multiply each sample's loss.

    Attributes:
        has_central_critic: Whether one critic reads all agents' inputs, and outputs n values.
        sequence_length: The steps in a sequence. It is 1 for feed-forward networks.
    """

    has_central_critic = False
    sequence_length = 1
    controller: ActorController

    def __init__(self, task: Task, config: OnPolicyConfigT, team: Team) -> None:
        super().__init__(task, config, team)
        self.controller = self.make_controller(task)
        self.critic = self.make_critic()
        self.actor = self.controller.actor
        self.actor_optimizer = ClippedAdam(self.actor.parameters(), config.lr, config.max_grad_norm)
        self.critic_optimizer = ClippedAdam(
            self.critic.parameters(), config.lr, config.max_grad_norm
        )
        self.critic_state: Tensor | None = None
        if self.critic.state_size:
            critic_count = 1 if self.has_central_critic else team.n_agents
            self.critic_state = torch.zeros(config.num_envs, critic_count, self.critic.state_size)
        self.entropy_coef = config.entropy_coef
        self._resets = torch.zeros(config.num_envs, dtype=torch.bool)

    @property
    def input_size(self) -> int:
        """The size of one agent's row of `ActorController.make_inputs`."""
        return self.team.observation_size

    def make_network(self, n_agents: int, input_size: int, output_size: int, gain: float) -> Any:
        """Return a `SequenceNetwork` for the actor or the critic. See `make_mlp`."""
        return make_feed_forward_network(self.config, n_agents, input_size, output_size, gain)

    def make_actor(self, network: SequenceNetwork | None = None) -> StochasticActor:
        """Return a new actor on `network`, which by default comes from `make_network`."""
        team, config = self.team, self.config
        if network is None:
            sizes = self.input_size, config.count_actor_outputs(team)
            network = self.make_network(team.n_agents, *sizes, ACTOR_OUTPUT_GAIN)
        return StochasticActor(team, network, config.initial_log_std, config.state_dependent_std)

    def make_controller(self, task: Task) -> ActorController:
        """Return the controller, with a new actor."""
        return ActorController(self.team, self.make_actor())

    def make_critic(self) -> SequenceNetwork:
        """Return a new critic."""
        n_agents = self.team.n_agents
        if self.has_central_critic:
            return self.make_network(1, n_agents * self.input_size, n_agents, 1.0)
        return self.make_network(n_agents, self.input_size, 1, 1.0)

    def record_step(self, transition: EnvTransition, collector: Collector) -> TensorMap:
        """Return more tensors to store for this step, each of shape (num_envs, ...)."""
        return {}

    def make_critic_inputs(self, inputs: Tensor, memory: TensorMap) -> Tensor:
        """Return the critic's inputs, from the actor's and the controller's memory before it."""
        return inputs

    def compute_values(
        self, critic_inputs: Tensor, state: Tensor | None = None, resets: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return values of shape (steps, count, n), and the critic's last state."""
        shape = critic_inputs.shape[:-1]
        if self.has_central_critic:
            critic_inputs = critic_inputs.flatten(-2)[..., None, :]
        values, state = self.critic(critic_inputs, state, resets)
        return values.reshape(shape), state

    def run_iteration(self, collector: Collector) -> dict[str, float]:
        if self.config.anneal_lr:
            lr = self.config.lr * (1 - self.progress)
            self.actor_optimizer.lr = self.critic_optimizer.lr = lr
        return self.update_networks(self.collect_rollout(collector))

    @torch.no_grad()
    def collect_rollout(self, collector: Collector) -> TensorMap:
        """Take `config.rollout` steps in every env, and return them as a batch."""
        config, length = self.config, self.sequence_length
        steps, states, bootstrap_values = [], [], {}
        for index in range(config.rollout):
            transition = collector.step()
            if index % length == 0:
                memory = transition.memory
                states.append({key: memory[key] for key in memory if key.endswith("_state")})
                if self.critic_state is not None:
                    states[-1]["critic_state"] = self.critic_state
            inputs = transition.extras["inputs"]
            critic_inputs = self.make_critic_inputs(inputs, transition.memory)
            values, self.critic_state = self.compute_values(
                critic_inputs[None], self.critic_state, self._resets[None]
            )
            step = {"values": values[0], "resets": self._resets}
            for key in ("actions", "rewards", "terminated", "ended"):
                step[key] = getattr(transition, key)
            if critic_inputs is not inputs:
                step["critic_inputs"] = critic_inputs
            steps.append(step | transition.extras | self.record_step(transition, collector))
            if index == config.rollout - 1 or (transition.ended & ~transition.terminated).any():
                bootstrap_values[index] = self._compute_next_values(transition)
            if not self.team.single_step_episodes:
                self._resets = transition.ended
        rollout = {key: torch.stack([step[key] for step in steps]) for key in steps[0]}
        self._add_advantages(rollout, bootstrap_values)
        batch = {
            key: tensor.unflatten(0, (-1, length)).transpose(0, 1).flatten(1, 2)
            for key, tensor in rollout.items()
        }
        return batch | {key: torch.cat([row[key] for row in states])[None] for key in states[0]}

    def update_networks(self, batch: TensorMap) -> dict[str, float]:
        """Run the epochs of gradient steps on one rollout, and return the last step's losses."""
        metrics = {}
        for minibatch in self.iterate_minibatches(batch):
            metrics = self.update_minibatch(minibatch)
        return metrics

    def update_minibatch(self, batch: TensorMap) -> dict[str, float]:
        """Take one gradient step for each network, and return the losses."""
        return {
            "actor_loss": self.actor_optimizer.minimize(self.compute_actor_loss(batch)),
            "critic_loss": self.critic_optimizer.minimize(self.compute_critic_loss(batch)),
        }

    def fit_critic(self, batch: TensorMap) -> dict[str, float]:
        """Run the epochs on the critic alone, for an algorithm with its own actor update."""
        for minibatch in self.iterate_minibatches(batch):
            loss = self.critic_optimizer.minimize(self.compute_critic_loss(minibatch))
        return {"critic_loss": loss}

    def iterate_minibatches(self, batch: TensorMap, epochs: int = 0) -> Iterator[TensorMap]:
        """Yield the shuffled minibatches of `epochs` passes, by default `config.epochs`."""
        count = batch["actions"].shape[1]
        minibatch_count = min(self.config.minibatches, count)
        for _ in range(epochs or self.config.epochs):
            if minibatch_count == 1:
                yield batch
                continue
            order = torch.randperm(count, device=self.team.device)
            for indices in order.tensor_split(minibatch_count):
                yield select_sequences(batch, indices)

    def compute_distribution(self, batch: TensorMap) -> Any:
        """Return the actor's current action distribution on a batch."""
        state = batch["actor_state"][0] if "actor_state" in batch else None
        return self.actor(batch["inputs"], state, batch["resets"])[0]

    def compute_actor_loss(self, batch: TensorMap) -> Tensor:
        """Return the actor's scalar loss on a minibatch."""
        return self.compute_surrogate_losses(self.compute_distribution(batch), batch).mean()

    def compute_surrogate_losses(self, distribution: Any, batch: TensorMap) -> Tensor:
        """Return each sample's policy-gradient loss, less the entropy bonus."""
        ratios = (distribution.compute_log_prob(batch["actions"]) - batch["log_probs"]).exp()
        losses = -self.compute_objectives(ratios, batch["advantages"])
        if self.entropy_coef:
            losses = losses - self.entropy_coef * distribution.compute_entropy()
        return losses * batch["weights"] if "weights" in batch else losses

    def compute_objectives(self, ratios: Tensor, advantages: Tensor) -> Tensor:
        """Return each sample's objective from its probability ratio. This one is unclipped."""
        return ratios * advantages

    def compute_critic_loss(self, batch: TensorMap) -> Tensor:
        """Return the critic's Huber loss on a minibatch."""
        state = batch["critic_state"][0] if "critic_state" in batch else None
        inputs = batch.get("critic_inputs", batch["inputs"])
        values, _ = self.compute_values(inputs, state, batch["resets"])
        losses = torch.nn.functional.huber_loss(values, batch["returns"], reduction="none")
        return (losses * batch["weights"] if "weights" in batch else losses).mean()

    def _compute_next_values(self, transition: EnvTransition) -> Tensor:
        inputs = self.controller.make_inputs(transition.next_obs, dict(transition.next_memory))
        critic_inputs = self.make_critic_inputs(inputs, transition.next_memory)
        return self.compute_values(critic_inputs[None], self.critic_state)[0][0]

    def _add_advantages(self, rollout: TensorMap, bootstrap_values: dict[int, Tensor]) -> None:
        """Replace the rollout's rewards, values and end flags with returns and advantages."""
        config = self.config
        rewards, values = rollout.pop("rewards"), rollout.pop("values")
        next_values = values.roll(-1, 0)
        for index, row in bootstrap_values.items():
            next_values[index] = row
        self.reward_normalizer.update(rewards)
        rewards = self.reward_normalizer(rewards)
        if not self.team.single_step_episodes:  # keeps the returns near unit scale
            rewards = rewards * math.sqrt(max(1 - config.gamma, 0.01))
        end_flags = rollout.pop("terminated"), rollout.pop("ended")
        advantages = compute_gae(
            rewards, values, next_values, *end_flags, config.gamma, config.gae_lambda
        )
        rollout["returns"] = advantages + values
        advantages -= advantages.mean()
        rollout["advantages"] = advantages / (advantages.square().mean().sqrt() + 1e-8)


class PPOLearner(OnPolicyLearner[PPOConfigT]):
    """Proximal policy optimisation (Schulman et al., 2017), with the clipped objective."""

    config_class: ClassVar[type[Any]] = PPOConfig

    def compute_objectives(self, ratios: Tensor, advantages: Tensor) -> Tensor:
        clipped = ratios.clamp(1 - self.config.clip_range, 1 + self.config.clip_range)
        return torch.minimum(ratios * advantages, clipped * advantages)
