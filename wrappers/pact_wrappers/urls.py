"""URLS's estimator: recursive least squares on the peers' raw actions."""

from dataclasses import dataclass

import numpy as np

from pact_wrappers.array_types import Bools, Floats, Info, State
from pact_wrappers.contract import HARM_PROPERTIES
from pact_wrappers.jit import compile_kernel
from pact_wrappers.rls import (
    MIN_MAGNITUDE,
    RLS,
    accumulate_residual,
    apply_update,
    factorise_cholesky,
    update_information,
)

MAX_STATE_BYTES = 2**32
MIN_AGENTS_TO_SHARE = 8  # with fewer, a factorisation for each agent is as fast
MAX_SHARED_CONDITION = 1e8  # of the shared matrix; beyond it, the Schur complements lose precision


@dataclass
class UnstructuredRLS(RLS):
    """RLS on an intercept and the peers' executed actions, with separate gains for each port.

    Each agent's information matrix is a principal submatrix of the matrix over all agents'
    actions. So an env stores and inverts that one matrix, at a cost of O(n³) in place of O(n⁴),
    until its agents are measured at different steps or receive different broadcasts.

    With discrete actions, the features are the last choices of the peers that overlap the agent,
    and each port has its own information matrix.
    """

    reads = ("executed",)  # type: tuple[str, ...]
    optional_reads = ("received",)  # each agent's copy of `executed`, under `broadcast_dropout`

    def start(self, info: Info, harm: str) -> State:
        batch, n, d = info["shortfall"].shape
        act = info["executed"].shape[2]
        is_discrete = HARM_PROPERTIES[harm].discrete_actions
        if is_discrete:
            size = act * max(1, int(info["overlap"].sum(-1).max()))
        else:
            size = 1 + act * (n - 1)
        shape = (batch, n, d if is_discrete else 1, size, size)
        if 8 * np.prod(shape, dtype=float) > MAX_STATE_BYTES:
            raise ValueError(
                f"URLS would need over {MAX_STATE_BYTES // 2**30} GiB for {batch} env(s) of "
                f"{n} agents with {size} gains a port; PACT's estimate does not grow with the peers"
            )
        state: State = {
            "gains": np.zeros((batch, n, d, size)),
            "information": np.zeros(shape),
            "features": np.zeros((batch, n, size)),
        }
        add_shared_information(state, 0 if is_discrete else act)
        if state["shared_information"].size:
            state["is_shared"][:] = True
            state["shared_information"][:] = self.prior * np.eye(size + act)
        else:
            state["information"][:] = self.prior * np.eye(size)
        return state

    def predict(self, state: State, info: Info, used: Bools) -> Floats:
        gains, features = state["gains"], state["features"]
        received = info.get("received", info["executed"][:, None])
        arrays = state["information"], gains, features, info["shortfall"], used, state["is_shared"]
        if state["shared_information"].size:
            shared, can_share = state["shared_information"], "received" not in info
            _update_shared(shared, can_share, *arrays, self.forgetting, self.prior)
        _update_ports(*arrays, self.forgetting, self.prior)
        return _predict_from_peers(gains, features, received, info["first"], info.get("overlap"))


def add_shared_information(state: State, act: int | None = None) -> None:
    """Add an unused shared information matrix to `state`; it is empty if sharing does not apply.

    Args:
        state: Has `information`, of shape (batch, n, 1 or d, size, size).
        act: The action size; 0 for discrete actions. By default it is derived from the shapes.
    """
    batch, n, matrix_count, size, _ = state["information"].shape
    if act is None:
        act = (size - 1) // max(n - 1, 1) if matrix_count == 1 else 0
    shared_size = size + act if act and n >= MIN_AGENTS_TO_SHARE else 0
    state["shared_information"] = np.zeros((batch, shared_size, shared_size))
    state["is_shared"] = np.zeros(batch, bool)


@compile_kernel(fastmath={"reassoc", "contract"})
def _predict_from_peers(
    gains: Floats, features: Floats, received: Floats, first: Floats, overlap: Floats | None
) -> Floats:
    """Write each agent's features, and return the predictions, of shape (batch, n, d).

    `received` has the shape (batch, n, n, act), or (batch, 1, n, act) if all agents agree.
    """
    batch, n, d, size = gains.shape
    act = received.shape[3]
    all_actions = np.ascontiguousarray(received).reshape(batch, -1, n * act)
    prediction = np.empty((batch, n, d))
    for b in range(batch):
        for i in range(n):
            psi, actions = features[b, i], all_actions[b, min(i, received.shape[1] - 1)]
            if overlap is None:
                psi[0] = 1.0
                for k in range(i * act):
                    psi[1 + k] = actions[k]
                for k in range(i * act, size - 1):
                    psi[1 + k] = actions[k + act]
            elif not first[b, i]:  # a reset reports no choices, so the last ones are kept
                column = 0
                for j in range(n):
                    if j != i and overlap[b, i, j] != 0:
                        psi[column : column + act] = actions[j * act : (j + 1) * act]
                        column += act
                psi[column:] = 0.0
            for port in range(d):
                total = 0.0
                for k in range(size):
                    total += gains[b, i, port, k] * psi[k]
                prediction[b, i, port] = total
    return prediction


@compile_kernel()
def _update_ports(
    information: Floats,
    gains: Floats,
    features: Floats,
    shortfall: Floats,
    used: Bools,
    is_shared: Bools,
    forgetting: float,
    prior: float,
) -> None:
    """Update each measured port of the envs that have an information matrix for each agent."""
    batch, n, d, size = gains.shape
    factor, step = np.empty((size, size)), np.empty(size)
    for b in range(batch):
        for i in range(0 if is_shared[b] else n):
            psi = features[b, i]
            for port in range(d):
                if used[b, i, port]:
                    if port < information.shape[2]:  # otherwise it uses the factor of port 0
                        update_information(information[b, i, port], psi, forgetting, prior, size)
                        factorise_cholesky(information[b, i, port], factor, size)
                    step[:] = 0.0
                    accumulate_residual(step, psi, gains[b, i, port], shortfall[b, i, port], size)
                    apply_update(gains[b, i, port], factor, step, size)


@compile_kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _update_shared(
    shared_information: Floats,
    can_share: bool,
    information: Floats,
    gains: Floats,
    features: Floats,
    shortfall: Floats,
    used: Bools,
    is_shared: Bools,
    forgetting: float,
    prior: float,
) -> None:
    """Update the envs that share one matrix, and clear `is_shared` where that is no longer valid.

    With H the inverse of the shared matrix and z all agents' features, an agent's R⁻¹·ψ is H·z
    after the agent's own rows of H have eliminated its own entries.
    """
    batch, n, d, size = gains.shape
    shared_size = shared_information.shape[1]
    act = shared_size - size
    H, own_rows = np.empty((shared_size, shared_size)), np.empty((act, shared_size))
    z, Hz, step = np.empty(shared_size), np.empty(shared_size), np.empty(shared_size)
    for b in range(batch):
        measured_count = used[b, :, 0].sum()
        if not is_shared[b] or not measured_count:
            continue
        for k in range(shared_size):  # agent 1 has the features that agent 0 lacks
            z[k] = features[b, 1, k] if k <= act else features[b, 0, k - act]
        G = shared_information[b]
        condition_bound = (np.trace(G) + (z * z).sum()) / prior
        if not can_share or measured_count < n or condition_bound > MAX_SHARED_CONDITION:
            _split_information(G, information[b])
            is_shared[b] = False
            continue
        update_information(G, z, forgetting, prior, shared_size)
        _invert_symmetric(G, H, step)
        for j in range(shared_size):
            total = 0.0
            for k in range(shared_size):
                total += H[j, k] * z[k]
            Hz[j] = total
        for i in range(n):
            start = 1 + i * act
            for k in range(shared_size):
                step[k] = Hz[k]
            for row in range(act):
                for k in range(shared_size):
                    own_rows[row, k] = H[start + row, k]
            for row in range(act):
                inverse_pivot = 1.0 / own_rows[row, start + row]
                multiplier = step[start + row] * inverse_pivot
                for k in range(shared_size):
                    step[k] -= multiplier * own_rows[row, k]
                for later_row in range(row + 1, act):
                    multiplier = own_rows[later_row, start + row] * inverse_pivot
                    for k in range(shared_size):
                        own_rows[later_row, k] -= multiplier * own_rows[row, k]
            for k in range(start, size):
                step[k] = step[k + act]
            for port in range(d):
                if used[b, i, port]:
                    error = shortfall[b, i, port]
                    for k in range(size):
                        error -= features[b, i, k] * gains[b, i, port, k]
                    for k in range(size):
                        value = gains[b, i, port, k] + error * step[k]
                        gains[b, i, port, k] = value if abs(value) > MIN_MAGNITUDE else 0.0


@compile_kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _invert_symmetric(matrix: Floats, inverse: Floats, pivot_row: Floats) -> None:
    """Invert a positive definite matrix, given by its lower triangle, by Gauss-Jordan steps."""
    size = len(matrix)
    for j in range(size):
        for k in range(j + 1):
            inverse[j, k] = inverse[k, j] = matrix[j, k]
    for pivot in range(size):
        scale = 1.0 / inverse[pivot, pivot]
        for k in range(size):
            pivot_row[k] = inverse[pivot, k] * scale
        pivot_row[pivot] = scale
        for j in range(size):
            multiplier = inverse[j, pivot]
            for k in range(size):
                inverse[j, k] -= multiplier * pivot_row[k]
            inverse[j, pivot] = -multiplier * scale
        for k in range(size):
            inverse[pivot, k] = pivot_row[k]


@compile_kernel()
def _split_information(shared: Floats, information: Floats) -> None:
    """Write each agent's submatrix of `shared` to `information`, (n, 1, size, size)."""
    n, _, size, _ = information.shape
    act = len(shared) - size
    for i in range(n):
        for j in range(size):
            for k in range(j + 1):
                information[i, 0, j, k] = shared[j + act * (j > i * act), k + act * (k > i * act)]
