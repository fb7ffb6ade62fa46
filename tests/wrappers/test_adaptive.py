"""The adaptive estimator, on synthetic traces and in closed loop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from benchmark_ids import make_joint_env
from pact_wrappers import RLS, Kalman, stack
from pact_wrappers.adaptive import Adaptive
from pact_wrappers.predictors import Smoother

STEP_COUNT = 900
STEPS = np.arange(STEP_COUNT)[:, None]
BUMP = np.maximum(np.sin(2 * np.pi * STEPS / 170), 0) ** 2
GAINS = {
    "bump": BUMP * [0.2, 1.0, 1.8],
    "mixed signs": BUMP * [1.0, -1.0, 0.0],
    "constant": np.ones((STEP_COUNT, 1)) * [0.5, 0.1, 0.3],
    "independent": np.sin(2 * np.pi * STEPS / [211, 307, 401] + [0, 2, 4]),
}


def predict_trace(predictor, gains, noise=0.0, scale=1.0, harm="offset"):
    """Return the predicted and the true shortfall of the second half of a trace of 4 agents."""
    rng = np.random.default_rng(0)
    channels = rng.normal(0.03, 0.1, (STEP_COUNT, 1, 4, 1, 3))
    for step in range(1, STEP_COUNT):
        channels[step] += 0.8 * channels[step - 1]
    expected = np.einsum("tbndc,tc->tbnd", channels, gains)
    if harm == "loss":
        expected = expected.clip(0, 0.9)
    measured = np.roll(expected, 1, axis=0) + noise * rng.normal(size=expected.shape)
    state, predicted = None, []
    for step in range(STEP_COUNT):
        info = {"channels": scale * channels[step], "shortfall": scale * measured[step]}
        info |= {"reach": np.ones((1, 4)), "first": np.full((1, 4), float(step % 200 == 0))}
        state = state or predictor.start(info, harm)
        predicted.append(predictor.predict(state, info, info["first"][..., None] == 0) / scale)
    return np.array(predicted)[STEP_COUNT // 2 :], expected[STEP_COUNT // 2 :]


def compute_error(predictor, gains, noise=0.0):
    return np.abs(np.subtract(*predict_trace(predictor, gains, noise))).mean()


@pytest.mark.parametrize("noise", [0.0, 0.1])
@pytest.mark.parametrize("name", ["bump", "mixed signs"])
def test_error_is_below_other_estimators(name, noise):
    errors = [compute_error(other, GAINS[name], noise) for other in (Smoother(), RLS(), Kalman())]
    assert compute_error(Adaptive(), GAINS[name], noise) < min(errors)


def test_noise_is_averaged_out_of_constant_gains():
    assert compute_error(Adaptive(), GAINS["constant"], noise=0.1) < 0.02


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_independent_gains_are_tracked(noise):
    errors = [compute_error(other, GAINS["independent"], noise) for other in (Smoother(), RLS())]
    assert compute_error(Adaptive(), GAINS["independent"], noise) < min(errors)


@pytest.mark.parametrize("correlation", [-0.9, 0.9])
def test_correlated_residual_is_forecast(correlation):
    residuals = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=STEP_COUNT))
    info = {"channels": np.zeros((1, 1, 1, 3)), "reach": np.ones((1, 1)), "first": np.zeros((1, 1))}
    predictor, used = Adaptive(), np.ones((1, 1, 1), bool)
    state = predictor.start(info, "offset")
    predicted = [
        predictor.predict(state, info | {"shortfall": np.full((1, 1, 1), residual)}, used).item()
        for residual in residuals
    ]
    # The innovations have deviation 1, and the residuals 2.3.
    assert np.std(residuals[1:] - predicted[:-1]) < 1.1


@given(st.integers(-20, 20))
def test_prediction_is_independent_of_units(exponent):
    expected = predict_trace(Adaptive(), GAINS["bump"], 0.05)[0]
    actual = predict_trace(Adaptive(), GAINS["bump"], 0.05, scale=2.0**exponent)[0]
    assert_allclose(actual, expected, atol=1e-9)


def test_prediction_is_zero_without_harm():
    assert not predict_trace(Adaptive(), 0 * GAINS["bump"])[0].any()


def test_predicted_loss_saturates():
    predicted, expected = predict_trace(Adaptive(), 4 * GAINS["bump"], harm="loss")
    assert predicted.max() == expected.max() == 0.9


def test_state_size_is_independent_of_peer_count():
    def count_values_per_agent(n):
        state = Adaptive().start({"channels": np.zeros((1, n, 1, 3))}, "offset")
        return sum(values.size for values in state.values()) / n

    assert count_values_per_agent(2) == count_values_per_agent(400)


@pytest.mark.parametrize("delay", [0, 3])
def test_closed_loop_error_is_below_pact(delay):
    def compute_execution_error(method):
        env = stack(make_joint_env(max_cycles=80, phase=0.1, shortfall_delay=delay), method, 1.0)
        env.reset(seed=0)
        actions = 0.2 * np.sin(np.arange(80)[:, None, None] / 9 + np.arange(6)[:, None])
        return np.abs([env.step(action)[4]["executed"] - action for action in actions])[20:].mean()

    assert compute_execution_error("adaptive") < 0.5 * compute_execution_error("pact")


def test_late_gains_revert_to_their_mean_after_reset():
    """Before a new episode's first measurement arrives, the gains of dusk would predict no harm."""
    env = stack(make_joint_env(max_cycles=240, shortfall_delay=10), "adaptive")
    action = np.full(env.action_space.shape, 0.2)
    env.reset(seed=0, options={"phase": 0.0})
    for _ in range(240):
        env.step(action)
    env.reset(options={"phase": 0.25})
    corrections = [np.abs(env.step(action)[4]["sent"] - action).mean() for _ in range(8)]
    assert np.mean(corrections) > 0.01
