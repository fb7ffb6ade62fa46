"""CommNet (Sukhbaatar et al., 2016): agents exchange the mean of their hidden states."""

from dataclasses import dataclass

from torch import Tensor, nn

from pact_envs.algorithms.common.config import NonNegativeInt, PositiveInt
from pact_envs.algorithms.common.networks import TeamLinear
from pact_envs.algorithms.common.peers import make_adjacency, normalize_rows
from pact_envs.algorithms.common.team import Team
from pact_envs.algorithms.on_policy.core import PPOConfig, PPOLearner
from pact_envs.algorithms.on_policy.models import (
    ACTOR_OUTPUT_GAIN,
    ActorController,
    FeedForwardNetwork,
)
from pact_envs.harness.task import Task


@dataclass(frozen=True)
class CommNetConfig(PPOConfig):
    """CommNet's parameters. `layers` and `activation` apply to the critic.

    Attributes:
        rounds: K, the rounds of communication before each action.
        neighbours: The number of peers that an agent receives from, or 0 for all.
    """

    share_parameters: bool = True
    rounds: PositiveInt = 2
    neighbours: NonNegativeInt = 0


class MeanMessageNetwork(nn.Module):
    """h⁰ = tanh(E·o), and hᵏ⁺¹ = tanh(Hᵏ·hᵏ + Cᵏ·c), where c is the peers' mean hᵏ."""

    peer_weights: Tensor

    def __init__(self, config: CommNetConfig, team: Team, peer_weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("peer_weights", peer_weights)
        hidden, options = config.hidden, (team.n_agents, config.share_parameters)
        self.encoder = TeamLinear(team.observation_size, hidden, *options)
        self.hidden_layers, self.message_layers = (
            nn.ModuleList(TeamLinear(hidden, hidden, *options) for _ in range(config.rounds))
            for _ in range(2)
        )
        self.head = TeamLinear(
            hidden, config.count_actor_outputs(team), *options, ACTOR_OUTPUT_GAIN
        )

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.encoder(inputs).tanh_()
        for hidden_layer, message_layer in zip(
            self.hidden_layers, self.message_layers, strict=True
        ):
            hidden = (hidden_layer(hidden) + message_layer(self.peer_weights @ hidden)).tanh_()
        return self.head(hidden)


class CommNet(PPOLearner[CommNetConfig]):
    """MAPPO with a communicating actor. The policy gradient flows back through the messages."""

    config_class = CommNetConfig
    has_central_critic = True

    def make_controller(self, task: Task) -> ActorController:
        adjacency = make_adjacency(task, self.team, self.config.neighbours)
        network = MeanMessageNetwork(self.config, self.team, normalize_rows(adjacency))
        return ActorController(self.team, self.make_actor(FeedForwardNetwork(network)))


LEARNER = CommNet
