"""The scalar compiler, on small functions whose results torch defines."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from pact_envs.vmas.native import NativeStep
from pact_envs.vmas.scalarization import COMPARISONS, LIBRARY_FUNCTIONS
from pact_envs.vmas.tracing import StateLayout, TracedStep

STATE_SIZE = 4


def compute_operators(state, actions):
    """Return rows of shape (batch,) that use every supported operator."""
    x, a, b = state.T, state[0], state[1]
    is_positive, is_larger, action = a > 0, a > b, actions.transpose(0, 1)
    rows = [getattr(torch, name)(a) for name in LIBRARY_FUNCTIONS]
    rows += [getattr(torch, name)(a, b) for name in COMPARISONS]
    rows += [a.add(b, alpha=3), a.sub(b, alpha=3), 2 - a, a * b, a / b, -a, 1 / a, a.abs()]
    rows += [(a > 0).float().sign(), b.nan_to_num().sign(), a.isnan(), (a / b).nan_to_num()]
    rows += [a.minimum(b), a.maximum(b), a.clamp(-1, 0.5), a.clamp(max=0), a.clamp_min(0)]
    rows += [a.clamp_max(0), a.where(is_larger, b), a.masked_fill(is_larger, 7), a**2, a**3]
    rows += [a.atan2(b), a % 0.75, a % -0.75, torch.logaddexp(a, 30 * b), a.nan_to_num().long() % 2]
    rows += [is_positive + is_larger, is_positive & is_larger, is_positive | is_larger]
    rows += [is_positive ^ is_larger, ~is_positive, a.bool(), is_positive * is_larger]
    rows += [x.sum(1), x.mean(-1), x.amin(1), x.amax(1), torch.linalg.vector_norm(x, dim=1)]
    rows += [*action.sum((1, 2), keepdim=True).flatten(1).T, (x > 0).all(1), (x > 0).any(1)]
    rows += [*action[:, 0].min(1), *action[:, 1].max(1)]
    rows += [*action.bmm(action.transpose(1, 2)).flatten(1).T, *x.flip(1).roll(1, 1).T]
    rows += [*torch.nn.functional.pad(x, (1, 1), value=5).T, *(x * torch.arange(STATE_SIZE)).T]
    rows += [torch.full_like(a, 0.35), a.new_full(a.shape, 0.35), a.clone().fill_(0.35)]
    buffer = torch.zeros_like(x)
    view = buffer[:, 1:3]
    view += x[:, :2]
    buffer[:, 0] = 4
    view[:, 0].mul_(2)
    # The second batch-wide condition depends on the first.
    shifted = torch.where((a > 1).any(), a - 1, a)
    rows += [*buffer.T, shifted, torch.where((shifted > 0.5).any(), a, b)]
    return state + 1, torch.cat([row.float() for row in rows])


def compile_function(function):
    graph = make_fx(function)(torch.zeros(STATE_SIZE, 1), torch.zeros(2, 1, 3))
    layout = StateLayout([("scenario", "state")], [(STATE_SIZE,)], [torch.float32])
    return NativeStep(TracedStep(graph, layout, torch.arange(STATE_SIZE), (2, 1, 3)), 0)


@pytest.fixture(scope="module")
def compiled_operators():
    return compile_function(compute_operators)


@given(batch=st.integers(1, 20), seed=st.integers(0, 1000), value=st.sampled_from([0, math.nan]))
def test_operators_match_torch(compiled_operators, batch, seed, value):
    generator = torch.Generator().manual_seed(seed)
    state = torch.randn(STATE_SIZE, batch, generator=generator)
    state[torch.rand(state.shape, generator=generator) < 0.1] = value
    actions = torch.randn(2, batch, 3, generator=generator)
    actual, expected = compiled_operators(state, actions), compute_operators(state, actions)
    torch.testing.assert_close(actual, expected, equal_nan=True)


def copy_state(state, actions):
    return state.clone(), actions[0, :, 0]


def test_cached_library_needs_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compile_function(copy_state)
    monkeypatch.setenv("CXX", "false")
    state = torch.rand(STATE_SIZE, 3)
    assert torch.equal(compile_function(copy_state)(state, torch.zeros(2, 3, 3))[0], state)


def test_unwritable_cache_is_skipped(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    state = torch.rand(STATE_SIZE, 3)
    assert torch.equal(compile_function(copy_state)(state, torch.zeros(2, 3, 3))[0], state)


def test_compiler_failure_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(RuntimeError, match=r"compile=True failed in .*false"):
        compile_function(copy_state)
