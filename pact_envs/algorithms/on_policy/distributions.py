"""Action distributions. Every scalar quantity has shape (..., n), one value per agent."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class GaussianActions(NamedTuple):
    """A diagonal Gaussian: `mean` is (..., n, action_size), and `log_std` broadcasts to it."""

    mean: Tensor
    log_std: Tensor

    def sample(self) -> Tensor:
        return torch.addcmul(self.mean, torch.randn_like(self.mean), self.log_std.exp())

    def get_mode(self) -> Tensor:
        return self.mean

    def detach(self) -> Self:
        return type(self)(self.mean.detach(), self.log_std.detach().clone())

    def compute_log_prob(self, actions: Tensor) -> Tensor:
        z_scores = (actions - self.mean) * (-self.log_std).exp()
        return -0.5 * (z_scores * z_scores).sum(-1) - (self.log_std + LOG_SQRT_2PI).sum(-1)

    def compute_entropy(self) -> Tensor:
        return (self.log_std + LOG_SQRT_2PI + 0.5).sum(-1).expand(self.mean.shape[:-1])

    def compute_kl(self, other: Self) -> Tensor:
        """Return KL(self ‖ other)."""
        log_ratio = self.log_std - other.log_std
        z_scores = (self.mean - other.mean) * (-other.log_std).exp()
        return (0.5 * (z_scores * z_scores + (2 * log_ratio).expm1()) - log_ratio).sum(-1)


class CategoricalActions(NamedTuple):
    """A categorical distribution: `log_probs` is (..., n, action_size), and normalised."""

    log_probs: Tensor

    def sample(self) -> Tensor:
        return (self.log_probs - torch.empty_like(self.log_probs).exponential_().log()).argmax(-1)

    def get_mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def detach(self) -> Self:
        return type(self)(self.log_probs.detach())

    def compute_log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(-1, actions[..., None])[..., 0]

    def compute_entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def compute_kl(self, other: Self) -> Tensor:
        """Return KL(self ‖ other)."""
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)
