"""IPGA (Sahitaj et al., 2025): independent projected policy gradient ascent, the paper's PMPG."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pact_envs.algorithms.common.config import PositiveFloat
from pact_envs.algorithms.common.controller import TensorMap
from pact_envs.algorithms.on_policy.core import OnPolicyConfig, OnPolicyLearner
from pact_envs.algorithms.on_policy.distributions import CategoricalActions, GaussianActions


@dataclass(frozen=True)
class IPGAConfig(OnPolicyConfig):
    """Adds `step_size`: η in the proximal term ‖π − π_t‖² / 2η, for standardised advantages."""

    share_parameters: bool = False
    step_size: PositiveFloat = 0.5


class IPGA(OnPolicyLearner[IPGAConfig]):
    """Each round maximises ⟨π, Q⟩ − ‖π − π_t‖² / 2η, where π_t collected the round's rollout."""

    config_class = IPGAConfig

    def update_networks(self, batch: TensorMap) -> dict[str, float]:
        with torch.no_grad():
            self._deployed = self.compute_distribution(batch).detach()
        # The fields that depend on the sample are split into minibatches with it.
        fields = self._deployed._fields[: 1 + self.config.state_dependent_std]
        return super().update_networks(
            batch | {f"deployed_{field}": getattr(self._deployed, field) for field in fields}
        )

    def compute_actor_loss(self, batch: TensorMap) -> Tensor:
        distribution, fields = self.compute_distribution(batch), self._deployed._asdict()
        deployed = type(distribution)(
            *(batch.get(f"deployed_{field}", value) for field, value in fields.items())
        )
        distances = compute_squared_distance(distribution, deployed, self.team.action_mask)
        losses = self.compute_surrogate_losses(distribution, batch)
        return (losses + distances / (2 * self.config.step_size)).mean()


def compute_squared_distance(first: Any, second: Any, action_mask: Tensor) -> Tensor:
    """Return ‖p − q‖², (..., n), between two policies' probabilities or densities."""
    if isinstance(first, CategoricalActions):
        return (first.log_probs.exp() - second.log_probs.exp()).square().sum(-1)

    def integrate_product(p: GaussianActions, q: GaussianActions, offset: Any) -> Tensor:
        variance = (2 * p.log_std).exp() + (2 * q.log_std).exp()
        exponents = offset * offset / variance + (2 * math.pi * variance).log()
        return (-0.5 * (exponents * action_mask).sum(-1)).exp()

    cross_term = integrate_product(first, second, first.mean - second.mean)
    return (
        integrate_product(first, first, 0) + integrate_product(second, second, 0) - 2 * cross_term
    )


LEARNER = IPGA
