"""PACT's estimator: recursive least squares on the channels."""

from dataclasses import dataclass

import numpy as np

from pact_wrappers.array_types import Bools, Floats, Info, State
from pact_wrappers.contract import HARM_PROPERTIES
from pact_wrappers.jit import compile_kernel
from pact_wrappers.validation import validate_number

# Smaller values are flushed to 0: decaying through the subnormal range is slow.
MIN_MAGNITUDE = 1e-100


@dataclass
class RLS:
    """PACT's estimator: an intercept and one gain for each class, for each agent.

    It is in information form, and restores the prior as it forgets. The covariance form overflows
    while the driver is 0, where nothing excites it. With discrete actions there is no intercept.

    Args:
        forgetting: λ, the weight of the past at each step.
        prior: δ, the information of the prior on each gain.
    """

    forgetting: float = 0.8
    prior: float = 1e-3
    reads = ("channels", "reach")  # type: tuple[str, ...]

    def __post_init__(self) -> None:
        self.forgetting = validate_number("forgetting", self.forgetting, 0, 1)
        self.prior = validate_number("prior", self.prior, 1e-9)

    def start(self, info: Info, harm: str) -> State:
        batch, n, d, classes = info["channels"].shape
        size = classes + (not HARM_PROPERTIES[harm].discrete_actions)
        return {
            "gains": np.zeros((batch, n, size)),
            "information": np.tile(self.prior * np.eye(size), (batch, n, 1, 1)),
            "features": np.zeros((batch, n, d, size)),
        }

    def predict(self, state: State, info: Info, used: Bools) -> Floats:
        gains, features = state["gains"], state["features"]
        _, n, size = gains.shape
        _update_agents(
            (0,) * size,
            state["information"],
            gains,
            features,
            info["shortfall"],
            used,
            self.forgetting,
            self.prior,
            np.empty((n, size + 1, size)),
        )
        return predict_from_channels(gains, features, info["channels"], info["reach"])


@compile_kernel()
def predict_from_channels(
    gains: Floats, features: Floats, channels: Floats, reach: Floats
) -> Floats:
    """Write ψ to `features`, (batch, n, d, size), and return ψ·gains, (batch, n, d).

    ψ is channels / reach, preceded by a 1 if `size` exceeds the number of classes.
    """
    batch, n, d, size = features.shape
    offset = size - channels.shape[3]
    prediction = np.zeros((batch, n, d))
    for b in range(batch):
        for i in range(n):
            for port in range(d):
                for k in range(size):
                    value = 1.0
                    if k >= offset:
                        value = (
                            channels[b, i, port, k - offset] / reach[b, i] if reach[b, i] else 0.0
                        )
                    features[b, i, port, k] = value
                    prediction[b, i, port] += value * gains[b, i, k]
    return prediction


# Without Numba's runtime, array views are not reference-counted, and nothing can be allocated.
@compile_kernel(_nrt=False)
def _update_agents(
    size_tuple: tuple[int, ...],
    information: Floats,
    gains: Floats,
    features: Floats,
    shortfall: Floats,
    used: Bools,
    forgetting: float,
    prior: float,
    workspace: Floats,
) -> None:
    """Update each agent's estimate once, with one row for each of its measured ports.

    Each stage has its own loop over the agents, so that the processor overlaps their latencies.

    Args:
        size_tuple: Any tuple with one entry for each gain. Its length is a compile-time constant,
            so the loops over the gains are unrolled.
        workspace: Shape (n, size + 1, size), for each agent's Cholesky factor and step.
    """
    batch, n, d, _ = features.shape
    size = len(size_tuple)
    for b in range(batch):
        for i in range(n):
            R, theta, step, row_count = information[b, i], gains[b, i], workspace[i, size], 0
            for k in range(size):
                step[k] = 0.0
            for port in range(d):
                if used[b, i, port]:
                    psi = features[b, i, port]
                    update_information(R, psi, 1.0 if row_count else forgetting, prior, size)
                    accumulate_residual(step, psi, theta, shortfall[b, i, port], size)
                    row_count += 1
        for i in range(n):
            factorise_cholesky(information[b, i], workspace[i], size)
        for i in range(n):  # without a measurement, the step is 0
            apply_update(gains[b, i], workspace[i], workspace[i, size], size)


@compile_kernel(inline="always")
def update_information(R: Floats, psi: Floats, forgetting: float, prior: float, size: int) -> None:
    """R ← λ·R + (1−λ)·δ·I + ψψᵀ, on the lower triangle, which is all that is read."""
    for j in range(size):
        for k in range(j + 1):
            value = forgetting * R[j, k] + psi[j] * psi[k]
            R[j, k] = value if abs(value) > MIN_MAGNITUDE else 0.0
        R[j, j] += (1.0 - forgetting) * prior


@compile_kernel(inline="always")
def accumulate_residual(
    step: Floats, psi: Floats, theta: Floats, measured: float, size: int
) -> None:
    """step += ψ·(y − ψ·θ)."""
    error = measured
    for k in range(size):
        error -= psi[k] * theta[k]
    for k in range(size):
        step[k] += psi[k] * error


@compile_kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def factorise_cholesky(R: Floats, factor: Floats, size: int) -> None:
    """Write R's Cholesky factor, with its diagonal inverted. LAPACK is slower at these sizes."""
    for j in range(size):
        for k in range(j + 1):
            value = R[j, k]
            for m in range(k):
                value -= factor[j, m] * factor[k, m]
            if k < j:
                factor[j, k] = value * factor[k, k]
            else:  # the floor is R's rounding error, which matters for features near 1e7
                factor[j, j] = 1.0 / np.sqrt(max(value, 1e-14 * R[j, j]))


@compile_kernel(inline="always")
def apply_update(theta: Floats, factor: Floats, step: Floats, size: int) -> None:
    """θ += R⁻¹·step, by substitution in place."""
    for j in range(size):
        for k in range(j):
            step[j] -= factor[j, k] * step[k]
        step[j] *= factor[j, j]
    for j in range(size - 1, -1, -1):
        step[j] *= factor[j, j]
        for k in range(j):
            step[k] -= factor[j, k] * step[j]
        value = theta[j] + step[j]
        theta[j] = value if abs(value) > MIN_MAGNITUDE else 0.0
