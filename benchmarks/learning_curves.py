"""`mappo` against BenchMARL's MAPPO on unharmed Balance, with every setting made equal.

python -m benchmarks.learning_curves [--seeds 4] [--steps 196608]
"""

import argparse
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn

from pact_envs.algorithms.common.controller import TensorMap
from pact_envs.algorithms.common.networks import TeamLinear
from pact_envs.algorithms.common.team import Team
from pact_envs.algorithms.common.training import run_training
from pact_envs.algorithms.on_policy.distributions import GaussianActions
from pact_envs.algorithms.on_policy.mappo import MAPPO
from pact_envs.algorithms.on_policy.models import SequenceNetwork, StochasticActor
from pact_envs.harness.task import Task
from pact_envs.learners import benchmarl
from pact_envs.policy import Policy

POINT_COUNT = 3
# The defaults on Balance already agree in batches, epochs, widths, discount and learning rate.
OUR_PARAMS = {"activation": "tanh", "max_grad_norm": 5, "checkpoints": POINT_COUNT}
BENCHMARL_PARAMS = {"use_tanh_normal": False, "standardise": "each", "checkpoints": POINT_COUNT - 1}


class StateDependentActor(StochasticActor):
    """The network also outputs the deviation, which is 1 at an output of 0."""

    def forward(
        self, inputs: Tensor, state: Tensor | None = None, resets: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        outputs, state = self.network(inputs, state, resets)
        mean, scale = outputs.chunk(2, -1)
        std = nn.functional.softplus(scale + math.log(math.expm1(0.99))) + 0.01
        return GaussianActions(mean, std.log()), state


class EqualMAPPO(MAPPO):
    """`mappo` with BenchMARL's initial weights, deviation, critic loss and unscaled rewards."""

    def __init__(self, task: Task, config: Any, team: Team) -> None:
        super().__init__(task, config, team)
        self.reward_normalizer.scale = math.sqrt(1 - config.gamma)  # cancels the core's factor
        self.reward_normalizer.update = lambda rewards: None  # type: ignore[method-assign]

    def make_network(self, n_agents: int, input_size: int, output_size: int, gain: float) -> Any:
        network = super().make_network(1, input_size, output_size, gain)  # no agent index
        for layer in network.modules():
            if isinstance(layer, TeamLinear):
                bound = len(layer.weight) ** -0.5  # as in `nn.Linear`
                for parameter in layer.parameters():
                    nn.init.uniform_(parameter, -bound, bound)
        return network

    def make_actor(self, network: SequenceNetwork | None = None) -> StochasticActor:
        network = self.make_network(1, self.input_size, 2 * self.team.action_size, 1.0)
        return StateDependentActor(self.team, network, 0.0)

    def compute_critic_loss(self, batch: TensorMap) -> Tensor:
        return nn.functional.mse_loss(self.compute_values(batch["inputs"])[0], batch["returns"])


def train_equal_mappo(task: Task) -> Policy:
    return run_training(EqualMAPPO, task, task.params)


def compute_curve(train: Any, params: dict[str, Any], seed: int, steps: int) -> list[float]:
    """Return the validation scores at `POINT_COUNT` evenly spaced steps."""
    torch.manual_seed(seed)
    task = Task("pact/VMAS-Balance-v0", seed, steps, params, sigma=0, episodes=8)
    task.checkpoint(train(task))
    return [score for _, score in task.curve]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--steps", type=int, default=196_608)
    arguments = parser.parse_args(argv)
    torch.set_num_threads(1)
    ours, theirs = (
        np.array(
            [compute_curve(*learner, seed, arguments.steps) for seed in range(arguments.seeds)]
        )
        for learner in ((train_equal_mappo, OUR_PARAMS), (benchmarl.train, BENCHMARL_PARAMS))
    )
    print("| steps | `mappo` | BenchMARL | difference, 95% interval |\n|" + " ---: |" * 4)
    for index in range(POINT_COUNT):
        low, high = stats.ttest_rel(ours[:, index], theirs[:, index]).confidence_interval()
        cells = [
            f"{x[:, index].mean():.1f} ± {x[:, index].std(ddof=1):.1f}" for x in (ours, theirs)
        ]
        steps = arguments.steps * (index + 1) // POINT_COUNT
        print(f"| {steps:,} |", " | ".join(cells), f"| {low:.1f} to {high:.1f} |")


if __name__ == "__main__":
    main()
