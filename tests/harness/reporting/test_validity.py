import shlex
from pathlib import Path

import pytest

from pact_envs import validate
from pact_envs.cli import main
from pact_registry import BENCHMARKS

ROADS = {"env_id": "pact/URB-v0", "metric": "minutes", "higher_is_better": False}
CRITERIA = ("learnable", "harmful", "recoverable", "not trivial")


def get_statuses(card):
    return {criterion.name: criterion.status for criterion in card.criteria}


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize(
    ("scores", "criterion", "status"),
    [
        ({}, "learnable", "pass"),
        ({"idle": [110, 111, 112]}, "learnable", "fail"),
        ({"random": [110, 111, 112]}, "learnable", "fail"),
        ({"idle": [99, 103, 100.9]}, "learnable", "fail"),  # a margin that is only noise
        ({"idle": [99, 72, 81]}, "learnable", "not established"),  # more seeds would decide
        ({"harmed": [89, 91, 90], "overdrive": [89, 91, 90]}, "harmful", "pass"),  # loses 11%
        ({"harmed": [91, 93, 92]}, "harmful", "fail"),  # loses 9%
        ({"harmed": [30, 95, 80], "overdrive": [30, 95, 80]}, "harmful", "not established"),
        ({"oracle": [61, 60, 62.1]}, "recoverable", "fail"),
        ({"oracle": [50, 51, 52]}, "recoverable", "fail"),
        ({"overdrive": [78, 79, 80]}, "not trivial", "pass"),  # recovers 18 of 38
        ({"overdrive": [80, 81, 82]}, "not trivial", "fail"),  # recovers 20 of 38
    ],
)
def test_criterion_status(make_card_runs, scores, criterion, status, higher_is_better):
    [card] = validate(make_card_runs(scores, higher_is_better=higher_is_better))
    assert get_statuses(card)[criterion] == status
    assert card.verdict == status
    assert bool(card.commands) == ("not established" in get_statuses(card).values())


def test_no_criterion_fails_while_margin_is_undecided(make_card_runs):
    scores = dict.fromkeys(("unharmed", "harmed", "oracle", "overdrive"), (2, 31, 22))
    [card] = validate(make_card_runs(scores))
    assert set(get_statuses(card).values()) == {"not established"}


def test_estimates_use_paired_seeds(make_card_runs):
    [card] = validate(make_card_runs({"unharmed": [100, 102, 101, 5000]}))
    assert [criterion.estimate for criterion in card.criteria] == pytest.approx(
        [100, 40, 38, 16 / 3]
    )
    assert card.criteria[1].interval == pytest.approx((40 - 2.484, 40 + 2.484), abs=1e-3)


def test_overdrive_is_not_applicable_to_routes(make_card_runs):
    [card] = validate(make_card_runs({"overdrive": []}, **ROADS))
    assert get_statuses(card)["not trivial"] == "not applicable"
    assert (card.verdict, card.commands) == ("pass", [])


@pytest.mark.parametrize(
    ("missing", "undecided", "arguments"),
    [
        ("idle", CRITERIA[:2], "bench idle --sigma 0 --stack none"),
        ("random", CRITERIA[:2], "bench random --sigma 0 --stack none"),
        ("unharmed", CRITERIA[:2], "--name MAPPO --steps 100 --sigma 0 --stack none --env"),
        ("harmed", CRITERIA[1:], "--sigma 3 --stack none --env"),
        ("oracle", CRITERIA[2:], "--sigma 3 --stack oracle --env"),
        ("overdrive", CRITERIA[3:], "--sigma 3 --stack overdrive --env"),
    ],
)
@pytest.mark.parametrize("scores", [[], [50], [None] * 3])
def test_missing_runs(make_card_runs, missing, undecided, arguments, scores):
    [card] = validate(make_card_runs({missing: scores}))
    statuses = get_statuses(card)
    assert tuple(name for name in CRITERIA if statuses[name] == "not established") == undecided
    [command] = card.commands
    assert arguments in command
    assert command.endswith("--env pact/Ant-v0 --seeds 3 --episodes 2 --out runs")


def test_command_proposes_more_seeds(make_card_runs):
    [card] = validate(make_card_runs({"oracle": [61, 91, 82]}))
    [command] = card.commands
    assert "--stack none oracle --env pact/Ant-v0 --seeds 6 " in command


@pytest.mark.parametrize(("fields", "name"), [({}, "mappo"), (ROADS, "iql")])
def test_commands_default_to_reference_learner(make_runs, fields, name):
    [card] = validate(make_runs([1], algorithm="host", name="host", **fields))
    assert all(f"pact_envs.algorithms:train --set algorithm={name}" in c for c in card.commands[2:])
    assert [command.split()[2] for command in card.commands[:2]] == ["idle", "random"]
    assert ("overdrive" in card.commands[-1]) == (name == "mappo")


def test_command_quoting(make_runs):
    params = {"note": "a b; $(c)", "text": "1", "flag": "true", "size": [1, 2]}
    runs = make_runs([1], params=params, name="-x 'y'", env_id="lab/Spread-v0", env_module="lab")
    arguments = shlex.split(validate(runs)[0].commands[-1])
    assignments = ['flag="true"', 'note="a b; $(c)"', "size=[1, 2]", 'text="1"']
    assert arguments[2:9] == ["algo:train", "--set", *assignments, "--name=-x 'y'"]
    assert "lab:lab/Spread-v0" in arguments


def test_conditions_require_same_algorithm(make_card_runs, make_runs):
    learner = {"algorithm": "algo:train", "name": "algo"}
    training = {"sigma": 0.0, "stack": "none", "trust": None, "env_kwargs": {}}
    runs = make_card_runs({"oracle": []}, learner)
    for fields in ({"source_hash": "b"}, {"params": {"lr": 2}}, {"trained_under": training}):
        runs += make_runs([99, 98, 100], stack="oracle", **fields)
    assert get_statuses(validate(runs)[0])["recoverable"] == "not established"


def test_choose_learner(make_card_runs):
    runs = make_card_runs({"oracle": [1, 2, 3]}, {"name": "ours"}) + make_card_runs()
    assert validate(runs)[0].verdict == "pass"
    assert validate(runs, learner="ours")[0].verdict == "fail"
    with pytest.raises(ValueError, match="learner must be one of MAPPO, idle, ours, random"):
        validate(runs, learner="x")


def test_own_runs_complete_reference_runs(make_card_runs, save_runs):
    save_runs("reference", make_card_runs({"oracle": []}))
    own_runs = [run for run in make_card_runs(source_hash="newer") if run.stack == "oracle"]
    assert validate(own_runs)[0].verdict == "not established"
    assert [card.verdict for card in validate(own_runs, reference=True)] == ["pass"]


def test_reference_cards_and_list(make_card_runs, save_runs, capsys):
    save_runs("reference", make_card_runs() + make_card_runs({"idle": [150] * 3}, **ROADS))
    expected = dict.fromkeys((entry.id for entry in BENCHMARKS), "not established")
    expected |= {"pact/Ant-v0": "pass", "pact/URB-v0": "fail (learnable)"}
    assert {card.env_id: card.summary for card in validate(reference=True)} == expected
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    verdicts = [line.partition(": ")[2] for line in lines if "validity card" in line]
    assert verdicts == list(expected.values())


def test_no_runs(get_error_line):
    assert "no result files in runs" in get_error_line("validate")


def test_printed_commands_complete_card(capsys):
    Path("constant.py").write_text("train = lambda task: lambda obs, info: [[0.1, 0.1]] * 4")
    arguments = "--env pact/Ant-v0 --env-set max_cycles=5 --set note=a --observe shortfall"
    arguments += " --sigma 0 --seeds 3 --steps 10 --episodes 2 --out results"
    assert main(["bench", "constant:train", *arguments.split()]) == 0
    capsys.readouterr()
    assert main(["validate", "results"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "### Ant (max_cycles=5): not established"
    for command in (line for line in lines if line.startswith("    pact-envs")):
        assert main(shlex.split(command)[1:]) == 0
    [card] = validate("results")
    assert [criterion.seed_count for criterion in card.criteria] == [3] * 4
