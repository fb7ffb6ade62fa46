"""How a predicted shortfall changes the host's action: one strategy for each kind of harm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from pact_wrappers.action_validation import clip_actions
from pact_wrappers.array_types import Actions, Bools, Floats, Info, Ints, State
from pact_wrappers.contract import MAX_LOSS, MAX_OFFSET, require_metadata
from pact_wrappers.jit import compile_kernel
from pact_wrappers.spaces import make_padding_mask

SWAP_MARGIN = 0.02  # a fraction of the free-flow time of the host's route


class Correction(ABC):
    """Turns predictions into actions. Its state has `"prediction"`, of shape (batch, n, d)."""

    reads: tuple[str, ...] = ()
    """The `info` keys that it needs besides `shortfall`, `first` and `sent`."""

    stateless = True
    """Whether it depends on nothing but the current prediction."""

    def start(self, info: Info) -> State:
        """Return the initial state, given the `info` of a reset."""
        return {"prediction": np.zeros_like(info["shortfall"])}

    def observe(self, state: State, info: Info) -> Bools:
        """Update `state`, and return the mask of the ports that this step measures."""
        return _make_step_mask(info["first"], info["shortfall"])

    @abstractmethod
    def apply(
        self, state: State, action: NDArray[Any], trust: float, headroom: Bools
    ) -> tuple[NDArray[Any], Floats]:
        """Return the corrected action, and the `info["sent"]` that the env must report for it."""


class OffsetCorrection(Correction):
    """Adds the predicted shortfall to a continuous action."""

    MAX_ACTION = 1 + MAX_OFFSET  # the largest corrected action, in units of the actuator's limit
    _is_loss = False

    def __init__(self, actions: Box, metadata: Mapping[str, Any]) -> None:
        self.bounds = np.array([actions.low, actions.high], np.float64)
        self.limit = float(require_metadata(metadata, "action_limit"))
        sizes, padded_size = metadata.get("action_sizes"), actions.shape[1]
        is_padded = sizes and min(sizes) < padded_size
        self._padding_mask = make_padding_mask(sizes, padded_size) if sizes and is_padded else None

    def observe(self, state: State, info: Info) -> Bools:
        measured_mask = _make_step_mask(info["first"], info["shortfall"])
        if self._padding_mask is not None:
            measured_mask &= ~self._padding_mask[:, : measured_mask.shape[2]]
        return measured_mask

    def apply(
        self, state: State, action: NDArray[Any], trust: float, headroom: Bools
    ) -> tuple[NDArray[Any], Floats]:
        sent = correct_action(
            action, self.bounds, headroom, state["prediction"], trust, self.limit, self._is_loss
        )
        if self._padding_mask is not None:
            sent[:, self._padding_mask] = 0.0
        return sent.copy(), sent  # an inner wrapper may modify the action in place


class LossCorrection(OffsetCorrection):
    """Divides a continuous action by the fraction that is predicted to remain."""

    MAX_ACTION = 1 / (1 - MAX_LOSS)
    _is_loss = True


class RouteCorrection(Correction):
    """Replaces a discrete choice by one with a smaller predicted delay. Each choice is a port."""

    reads = ("executed", "free_flow", "overlap")
    stateless = False

    def start(self, info: Info) -> State:
        was_delayed = np.zeros(info["first"].shape, bool)
        return super().start(info) | {
            "free_flow": info["free_flow"].copy(),
            "was_delayed": was_delayed,
        }

    def observe(self, state: State, info: Info) -> Bools:
        np.copyto(state["was_delayed"], info["shortfall"].max(-1) > 0, where=info["first"] == 0)
        return super().observe(state, info) & (info["executed"] > 0)

    def apply(
        self, state: State, action: NDArray[Any], trust: float, headroom: Bools
    ) -> tuple[NDArray[Any], Floats]:
        prediction = state["prediction"]
        routes = select_routes(action, state["free_flow"], prediction, trust, state["was_delayed"])
        return routes, np.eye(prediction.shape[2])[routes]


CORRECTIONS: Mapping[str, type[Correction]] = {
    "offset": OffsetCorrection,
    "loss": LossCorrection,
    "delay": RouteCorrection,
}


def make_correction(wrapper_name: str, actions: Actions, metadata: Mapping[str, Any]) -> Correction:
    """Return the strategy for `metadata["harm"]`.

    Raises:
        ValueError: The harm is unknown, or its strategy cannot handle `actions`.
    """
    harm = require_metadata(metadata, "harm")
    if harm not in CORRECTIONS:
        raise ValueError(f"unknown harm {harm!r}; expected one of {', '.join(CORRECTIONS)}")
    correction_class = CORRECTIONS[harm]
    if not issubclass(correction_class, OffsetCorrection):
        if isinstance(actions, Box):
            raise ValueError(f"{wrapper_name} needs discrete actions for a {harm}, got {actions}")
        return correction_class()
    if not isinstance(actions, Box):
        raise ValueError(
            f"{wrapper_name} needs continuous actions, so it goes beneath the discrete actions: "
            f"DiscreteMoves({wrapper_name}(env))"
        )
    return correction_class(actions, metadata)


@compile_kernel()
def correct_action(
    action: Floats,
    bounds: Floats,
    headroom: Bools,
    prediction: Floats,
    trust: float,
    limit: float,
    is_loss: bool,
) -> Floats:
    """Return the host's action with an offset or a loss cancelled.

    Args:
        action: Shape (batch, n, act).
        bounds: The declared space's low and high, of shape (2, n, act).
        headroom: Shape (batch,). Where it is False, `action` is first clipped to `bounds`.
        prediction: Shape (batch, n, act), or (batch, n, 1) for one port for all components.
        trust: The fraction of the prediction to cancel.
        limit: The actuator's limit.
        is_loss: Whether the harm is a loss, and not an offset.
    """
    batch, n, act = action.shape
    sent = np.empty_like(action)
    clip_actions(action, bounds, headroom, sent)
    for b in range(batch):
        for i in range(n):
            for k in range(act):
                y = prediction[b, i, min(k, prediction.shape[2] - 1)]
                if is_loss:
                    sent[b, i, k] /= 1.0 - trust * min(max(y, 0.0), MAX_LOSS)
                else:
                    sent[b, i, k] += trust * min(max(y, -MAX_OFFSET * limit), MAX_OFFSET * limit)
    return sent


def select_routes(
    host_routes: Ints,
    free_flow_times: Floats,
    predicted_delays: Floats,
    trust: float,
    was_delayed: Bools,
) -> Ints:
    """Return `host_routes`, replaced where the predicted saving exceeds `SWAP_MARGIN`.

    Args:
        host_routes: Shape (batch, n).
        free_flow_times: Shape (batch, n, routes).
        predicted_delays: Fractions of the free-flow times, of shape (batch, n, routes).
        trust: The weight of the predicted delays.
        was_delayed: Shape (batch, n). Only these agents swap; swaps by the others lose time.
    """
    delays = free_flow_times * np.maximum(predicted_delays, 0.0)
    host_time = np.take_along_axis(free_flow_times, host_routes[..., None], -1)
    host_delay = np.take_along_axis(delays, host_routes[..., None], -1)
    savings = trust * (host_delay - delays) - np.abs(free_flow_times - host_time)
    exceeds_margin = savings.max(-1) > SWAP_MARGIN * host_time[..., 0]
    return np.where(exceeds_margin & was_delayed, savings.argmax(-1), host_routes)


@compile_kernel()
def _make_step_mask(first: Floats, shortfall: Floats) -> Bools:
    """Return a mask of the shape of `shortfall` that is True in the rows of a step."""
    mask = np.empty(shortfall.shape, np.bool_)
    for b in range(first.shape[0]):
        for i in range(first.shape[1]):
            for port in range(shortfall.shape[2]):
                mask[b, i, port] = first[b, i] == 0
    return mask
