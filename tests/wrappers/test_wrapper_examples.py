"""The examples drivers.py, trust_sweep.py, estimators.py, robustness.py and urb_estimators.py."""

import re
from functools import partial
from importlib import import_module

import numpy as np
import pytest

from pact_envs import host

QUICK_ARGUMENTS = ["--env", "pact/MAPDN-v0", "--seeds", "2", "--episodes", "4"]


@pytest.fixture
def run_example(root, monkeypatch, capsys):
    """Return a function that calls an example's `main`, and returns the numbers of each line."""
    monkeypatch.syspath_prepend(root / "examples")

    def run(name, *arguments):
        import_module(name).main(*arguments)
        lines = capsys.readouterr().out.splitlines()
        return {line: [float(text) for text in re.findall(r"-?\d+\.\d+", line)] for line in lines}

    return run


@pytest.mark.example("drivers.py")
def test_pact_reduces_loss_under_each_driver(run_example):
    rows = [row for row in run_example("drivers", 4).values() if row]
    assert len(rows) == 3
    assert all(harmed > 1.3 and compensated < 1.1 for harmed, compensated in rows)


@pytest.mark.example("trust_sweep.py")
def test_loss_decreases_with_trust(run_example):
    losses = list(run_example("trust_sweep", QUICK_ARGUMENTS).values())[-1][::2]
    assert len(losses) == 5
    assert losses[0] > 10 * losses[2] > 0
    assert losses[0] > losses[1] > losses[2] > losses[4]


@pytest.mark.example("estimators.py")
def test_both_estimators_remove_most_loss(run_example):
    rows = list(run_example("estimators", QUICK_ARGUMENTS).values())[2:]
    assert len(rows) == 4
    for uncompensated, *compensated, difference, _ in rows:
        assert difference == pytest.approx(compensated[2] - compensated[1], abs=0.16)
        assert max(compensated) < 0.1 * uncompensated


@pytest.mark.example("robustness.py")
def test_adaptive_meets_robustness_bounds(run_example, tmp_path, monkeypatch):
    sizes = {"shortfall_delay": (1, 3), "broadcast_dropout": (0.3, 0.6), "coupling_error": (0.3,)}
    monkeypatch.setattr("robustness.SENSOR_FAULTS", sizes)
    rows = run_example("robustness", ["--figures", str(tmp_path), *QUICK_ARGUMENTS])
    assert len(list(tmp_path.glob("robustness-*.png"))) == 3
    table = np.array([row[-14:-2:2] for row in rows.values() if len(row) >= 14])
    eso, _, pact, kalman, adaptive, oracle = table.T
    assert eso[0] > 50
    assert (np.abs(oracle) < 0.1).all()
    assert (adaptive[:3] < 5).all()
    assert (adaptive <= pact).all()
    assert adaptive[4] < 0.5 * kalman[4]  # broadcast_dropout=0.6


def test_task_without_host_is_scored_by_action_error(run_example):
    arguments = ["--env", "pact/Humanoid-v0", "--seeds", "4", "--episodes", "4"]
    rows = [row for row in run_example("robustness", arguments).values() if row]
    eso, _, _, adaptive, _ = rows[0][::2]
    assert len(rows) == 5
    assert 0 < adaptive < 0.8 * eso


@pytest.mark.example("urb_estimators.py")
def test_urb_variants_choose_different_routes(run_example, monkeypatch):
    monkeypatch.setattr("pact_envs.host", partial(host, name="shortest"))  # needs no training
    losses = [row[-1] for row in run_example("urb_estimators", ["--period", "4"]).values() if row]
    assert len(losses) == 9
    assert len(set(losses[-4:])) > 1
