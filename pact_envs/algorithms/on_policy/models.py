"""The actors' and critics' networks, and the controller that samples from an actor."""

from typing import Any

import torch
from torch import Tensor, nn

from pact_envs.algorithms.common.config import LearnerConfig
from pact_envs.algorithms.common.controller import Controller, TensorMap
from pact_envs.algorithms.common.networks import TeamGRU, TeamLinear, TeamMLP, make_mlp
from pact_envs.algorithms.common.team import Team
from pact_envs.algorithms.on_policy.distributions import CategoricalActions, GaussianActions

ACTOR_OUTPUT_GAIN = 0.01  # the initial policy is nearly independent of the observation
LOG_STD_RANGE = (-4.0, 1.0)  # of a state-dependent deviation


class SequenceNetwork(nn.Module):
    """A network over whole teams and sequences of steps.

    `forward(inputs, state, resets)` has the signature of `TeamRNN.forward`. A feed-forward network
    has `state_size` 0, and returns the state unchanged.
    """

    state_size = 0


class FeedForwardNetwork(SequenceNetwork):
    """A stateless module as a `SequenceNetwork`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor, state: Any, resets: Any = None) -> tuple[Tensor, Any]:
        return self.module(inputs), state


class RecurrentNetwork(SequenceNetwork):
    """A hidden layer, a GRU on it, and a head that reads both through the other hidden layers."""

    def __init__(
        self,
        config: LearnerConfig,
        n_agents: int,
        input_size: int,
        state_size: int,
        output_size: int,
        gain: float,
    ) -> None:
        super().__init__()
        hidden, options = config.hidden, (n_agents, config.share_parameters or n_agents == 1)
        self.state_size = state_size
        self.encoder = TeamLinear(input_size, hidden, *options)
        self.gru = TeamGRU(hidden, state_size, *options)
        sizes = [hidden + state_size, *[hidden] * (config.layers - 1), output_size]
        self.head = TeamMLP(sizes, *options, config.activation, gain)

    def forward(
        self, inputs: Tensor, state: Tensor, resets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        features = self.encoder(inputs).relu_()
        outputs, state = self.gru(features, state, resets)
        return self.head(torch.cat([features, outputs], -1)), state


def make_feed_forward_network(
    config: LearnerConfig, n_agents: int, input_size: int, output_size: int, gain: float
) -> SequenceNetwork:
    """Return a multilayer perceptron. The arguments are `make_mlp`'s."""
    return FeedForwardNetwork(make_mlp(config, n_agents, input_size, output_size, gain))


class StochasticActor(nn.Module):
    """A network whose outputs are logits, or the mean of a Gaussian with a learnt deviation."""

    def __init__(
        self,
        team: Team,
        network: SequenceNetwork,
        initial_log_std: float,
        state_dependent_std: bool = False,
    ) -> None:
        super().__init__()
        self.team, self.network, self.state_dependent_std = team, network, state_dependent_std
        if not team.is_discrete:
            self.log_std = nn.Parameter(torch.full_like(team.action_mask, initial_log_std))

    def forward(
        self, inputs: Tensor, state: Tensor | None = None, resets: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        """Return the action distribution and the last state. See `TeamRNN.forward`."""
        outputs, state = self.network(inputs, state, resets)
        team = self.team
        if team.is_discrete:
            return CategoricalActions(team.mask_logits(outputs).log_softmax(-1)), state
        log_std: Tensor = self.log_std
        if self.state_dependent_std:
            outputs, offsets = outputs.chunk(2, -1)
            log_std = (offsets + log_std).clamp(*LOG_STD_RANGE)
        if team.is_padded:  # a padded dimension is a fixed N(0, 1), which cancels in every loss
            mask = team.action_mask
            return GaussianActions(outputs * mask, log_std * mask), state
        return GaussianActions(outputs, log_std), state


class ActorController(Controller):
    """Samples from an actor in training, and takes its mode in evaluation."""

    def __init__(self, team: Team, actor: StochasticActor) -> None:
        super().__init__(team)
        self.actor = actor

    def make_memory(self, num_envs: int) -> TensorMap:
        state_size = self.actor.network.state_size
        return {"actor_state": self.make_zeros(num_envs, state_size)} if state_size else {}

    def make_inputs(self, obs: Tensor, memory: TensorMap) -> Tensor:
        """Return the actor's inputs, (num_envs, n, size), from unnormalised observations."""
        return self.normalizer(obs)

    def act(self, obs: Tensor, memory: TensorMap, explore: bool) -> tuple[Tensor, TensorMap]:
        inputs = self.make_inputs(obs, memory)
        distribution, state = self.actor(inputs[None], memory.get("actor_state"))
        if state is not None:
            memory["actor_state"] = state
        if not explore:
            return (distribution.sample() if self.is_stochastic else distribution.get_mode())[0], {}
        actions = distribution.sample()
        log_probs = distribution.compute_log_prob(actions)
        return actions[0], {"inputs": inputs, "log_probs": log_probs[0]}
