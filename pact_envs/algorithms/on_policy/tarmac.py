"""TarMAC (Das et al., 2019): recurrent agents that address their messages by attention."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pact_envs.algorithms.common.config import SINGLE_STEP, PositiveInt, Presets
from pact_envs.algorithms.common.networks import TeamGRU, TeamLinear
from pact_envs.algorithms.common.team import Team
from pact_envs.algorithms.on_policy.models import (
    ACTOR_OUTPUT_GAIN,
    ActorController,
    SequenceNetwork,
)
from pact_envs.algorithms.on_policy.recurrent import SequencePPOConfig, SequencePPOLearner
from pact_envs.harness.task import Task


@dataclass(frozen=True)
class TarMACConfig(SequencePPOConfig):
    """TarMAC's parameters. `layers` and `activation` apply to the critic.

    Attributes:
        state_size: The width of the GRU.
        key_size: The size of the queries and the keys.
        value_size: The size of the messages.
        rounds: The rounds of communication within a step, before the action.
    """

    PRESETS: ClassVar[Presets] = {SINGLE_STEP: {"state_size": 16}}

    share_parameters: bool = True
    state_size: PositiveInt = 32
    key_size: PositiveInt = 16
    value_size: PositiveInt = 16
    rounds: PositiveInt = 1


class TargetedMessageNetwork(SequenceNetwork):
    """A GRU on [encoded observation, incoming message], followed by rounds of attention."""

    def __init__(self, config: TarMACConfig, team: Team) -> None:
        super().__init__()
        size, options = config.state_size, (team.n_agents, config.share_parameters)
        self.rounds, self.state_size = config.rounds, size
        self.message_sizes = [config.key_size, config.key_size, config.value_size]
        self.encoder = TeamLinear(team.observation_size, config.hidden, *options)
        self.gru = TeamGRU(config.hidden, size, *options)
        self.message_gates = TeamLinear(config.value_size, TeamGRU.GATE_COUNT * size, *options)
        self.message_layer = TeamLinear(size, sum(self.message_sizes), *options)
        self.round_layer = TeamLinear(config.value_size + size, size, *options)
        self.head = TeamLinear(size, config.count_actor_outputs(team), *options, ACTOR_OUTPUT_GAIN)

    def receive_messages(self, state: Tensor) -> Tensor:
        """Return each agent's attention-weighted sum of all values, (batch, n, value_size)."""
        queries, keys, values = self.message_layer(state).split(self.message_sizes, -1)
        logits = queries @ keys.mT * queries.shape[-1] ** -0.5
        return logits.softmax(-1) @ values

    def forward(
        self, inputs: Tensor, state: Tensor, resets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        outputs = []
        for step, gates in enumerate(self.gru.input_layer(self.encoder(inputs).relu_()).unbind()):
            if resets is not None:
                state = state * ~resets[step, :, None, None]
            # The last step's messages are a function of its state, so they need no storage.
            gates = gates + self.message_gates(self.receive_messages(state))
            state, _ = self.gru.advance_state(gates, state)
            for _ in range(self.rounds):
                state = self.round_layer(
                    torch.cat([self.receive_messages(state), state], -1)
                ).tanh()
            outputs.append(state)
        return self.head(torch.stack(outputs)), state


class TarMAC(SequencePPOLearner[TarMACConfig]):
    """MAPPO with a communicating actor. The policy gradient flows back through the messages."""

    config_class = TarMACConfig
    has_central_critic = True

    def make_controller(self, task: Task) -> ActorController:
        network = TargetedMessageNetwork(self.config, self.team)
        return ActorController(self.team, self.make_actor(network))


LEARNER = TarMAC
