import subprocess
import sys
from dataclasses import replace

import pytest

from pact_envs import report
from pact_envs.cli import main

ROADS = {"env_id": "pact/URB-v0", "metric": "minutes", "higher_is_better": False}
TRAINING = {"sigma": 0.0, "stack": "none", "trust": None, "env_kwargs": {}}


@pytest.fixture
def study(make_runs):
    unstacked = make_runs([90, 100, 110], sigma=0.0) + make_runs([40, 50, 60])
    return unstacked + make_runs([78, 80, 82], stack="pact")


@pytest.fixture
def get_column(parse_markdown):
    return lambda runs, header, title="", **keywords: parse_markdown(
        report(runs, **keywords)
    ).get_column(header, title)


@pytest.fixture
def get_labels(get_column):
    return lambda runs, **keywords: list(get_column(runs, "method", **keywords))


def test_score_table(study, parse_markdown):
    tables = parse_markdown(report(study)).tables
    header, unstacked, stacked = tables["Ant: return (higher is better)"]
    assert " | ".join(header) == (
        "method | steps | seeds | σ = 0 | 95% interval | σ = 3 | 95% interval | change"
    )
    assert " | ".join(unstacked) == (
        "algo | 100 | 3 | 100.0 ± 10.0 | 75.2 to 124.8 | 50.0 ± 10.0 | 25.2 to 74.8 | −50.0%"
    )
    assert " | ".join(stacked) == (
        "algo + PACT | 100 | 3 | – | – | 80.0 ± 2.0 | 75.0 to 85.0 | −20.0%"
    )
    assert "Ant: metres (higher is better)" in tables


def test_metric_directions(make_runs):
    text = report(make_runs([1], env_id="pact/MAPDN-v0") + make_runs([1], **ROADS))
    assert "MAPDN: voltage loss (lower is better)" in text
    assert "URB: minutes (lower is better)" in text


def test_change_of_negative_return(make_runs):
    assert "−50.0%" in report(make_runs([-10], sigma=0.0) + make_runs([-15]))


def test_change_ignores_other_source(make_runs, get_column):
    runs = make_runs([100], sigma=0.0, source_hash="a") + make_runs([50], source_hash="a")
    runs += make_runs([80], stack="pact", source_hash="b")
    assert get_column(runs, "change") == {"algo": "−50.0%", "algo + PACT": "–"}


def test_change_uses_paired_seeds(make_runs, get_column):
    runs = make_runs([10, 20, 60], sigma=0.0) + make_runs([10, None, 60, 500])
    runs += make_runs([30, 40], first_seed=7, stack="pact")
    assert get_column(runs, "change") == {"algo": "+0.0%", "algo + PACT": "–"}


def test_change_requires_same_input_files(make_runs):
    runs = make_runs([100], sigma=0.0, inputs={"file:weights.npy": "a", "package:pact_envs": "a"})
    assert "−50.0%" in report(runs + make_runs([50], inputs={"package:pact_envs": "b"}))
    text = report(runs + make_runs([50], inputs={"file:weights.npy": "b"}))
    assert "−50.0%" not in text
    assert "The runs of algo read different versions of weights.npy." in text


def test_failed_runs(make_runs, get_column):
    runs = make_runs([1, None, 3]) + make_runs([None] * 3, stack="eso")
    assert list(get_column(runs, "σ = 3").values()) == ["2.000 ± 1.414 (1 failed)", "failed"]
    assert "KeyError: 'lr'" in report(runs)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, ["20.00 ± 1.00", "19.67 ± 2.52"]), (ROADS, ["10.00 ± 1.00"])],
)
@pytest.mark.parametrize("file_format", ["md", "html"])
def test_bold_cells(make_runs, parse_markdown, parse_html, fields, expected, file_format):
    scores = {"a": [19, 20, 21], "b": [22, 17, 20], "c": [9, 10, 11], "d": [18.5, 19.5, 20.5]}
    runs = [
        run for name, values in scores.items() for run in make_runs(values, name=name, **fields)
    ]
    parse = parse_html if file_format == "html" else parse_markdown
    bold = parse(report(runs, format=file_format)).bold
    assert [text for text in bold if float(text.split()[0]) > 5] == expected


def test_noisy_row_below_a_worse_row_is_not_bold(make_runs, parse_markdown):
    scores = {"best": [19, 20, 21], "worse": [14, 15, 16], "noisy": [-10, 5, 20]}
    runs = [run for name, values in scores.items() for run in make_runs(values, name=name)]
    assert parse_markdown(report(runs)).bold == ["20.00 ± 1.00", "2.000 ± 0.100"]


def test_bold_with_one_seed(make_runs, parse_markdown):
    runs = make_runs([10], name="a") + make_runs([20], name="b")
    assert parse_markdown(report(runs)).bold == ["20.00", "2.000"]


def test_labels_show_advantages(make_runs, get_labels):
    advantages = {"observe": ["shortfall", "driver"], "privileged": True, "headroom": True}
    runs = make_runs([1], observe=["shortfall"])
    runs += make_runs([1], stack="pact", trust=1.0, **advantages)
    assert get_labels(runs) == ["algo", "algo + PACT (trust 1, sees driver, headroom, privileged)"]
    assert "Every learner sees shortfall." in report(runs)


@pytest.mark.parametrize(
    ("algorithm", "params", "expected"),
    [
        ("pact_envs.algorithms:train", {"algorithm": "happo", "lr": 1}, "happo"),
        ("pact_envs.learners.benchmarl:train", {"algorithm": "ippo"}, "benchmarl ippo"),
        ("pact_envs.learners.baselines:dr", {}, "dr"),
        ("host", {"host": "greedy"}, "host greedy"),
        ("train.py:train", {"lr": 1, "gamma": 0.9}, "train.py:train"),
    ],
)
def test_short_labels(make_runs, get_labels, algorithm, params, expected):
    runs = make_runs([1], algorithm=algorithm, name=algorithm, params=params)
    assert get_labels(runs) == [expected]
    assert all(f"{key}={value}" in report(runs) for key, value in params.items())


def test_different_settings_get_different_rows(make_runs, get_labels, parse_markdown):
    versions = make_runs([1], source_hash="a") + make_runs([2], source_hash="b")
    assert get_labels(versions) == ["algo [source a]", "algo [source b]"]
    sweep = make_runs([1], params={"lr": 1, "n": 5}) + make_runs([2], params={"lr": 2, "n": 5})
    assert get_labels(sweep) == ["algo [lr=1]", "algo [lr=2]"]
    types = make_runs([1], params={"lr": 1}) + make_runs([2], params={"lr": "1"})
    assert len(get_labels(types)) == 2
    tasks = make_runs([1]) + make_runs([2], env_kwargs={"a": 9}) + make_runs([3], data_hash="f")
    assert sum(": return" in title for title in parse_markdown(report(tasks)).tables) == 3


def test_custom_stack(make_runs, get_column):
    runs = make_runs([100], sigma=0.0)
    for stack_hash, score in (("a", 70), ("b", 90)):
        runs += make_runs([score], stack="lab:smooth", stack_hash=stack_hash)
    assert get_column(runs, "change") == {
        "algo": "–",
        "algo + lab:smooth [stack source a]": "−30.0%",
        "algo + lab:smooth [stack source b]": "−10.0%",
    }


def test_transfer_rows(make_runs, get_column):
    runs = make_runs([100], sigma=0.0) + make_runs([60]) + make_runs([30], trained_under=TRAINING)
    runs += make_runs([90], stack="pact", trained_under=TRAINING)
    runs += make_runs([40], trained_under=TRAINING | {"env_kwargs": {"driver": "step"}})
    assert get_column(runs, "change") == {
        "algo": "−40.0%",
        "algo (transfer from σ = 0)": "−70.0%",
        "algo (transfer from σ = 0 on driver=step)": "−60.0%",
        "algo + PACT (transfer from σ = 0 with no stack)": "−10.0%",
    }


def test_episode_counts_and_versions(make_runs, get_column):
    runs = make_runs([1], name="a", versions={"torch": "2.1"})
    runs += make_runs([1], name="b", versions={"torch": "2.2"}, eval_episodes=9)
    assert get_column(runs, "episodes") == {"a": "2", "b": "9"}
    assert "Library versions differ: torch 2.1 and 2.2." in report(runs)


def test_duplicate_runs_count_once(study):
    assert report(study + study) == report(study)


def test_select_methods(study, make_runs, get_labels, get_column):
    runs = study + make_runs([1], name="other")
    assert get_labels(runs, methods=["other", "ALGO"]) == ["other", "algo", "algo + PACT"]
    assert get_column(runs, "change", methods="pact") == {"algo + PACT": "−20.0%"}
    assert get_labels(runs, methods=["algo + PACT"], labels={"algo + PACT": "ours"}) == ["ours"]


def test_select_sigma(study, save_runs, capsys, parse_markdown):
    assert main(["report", str(save_runs("runs", study)), "--sigma", "3"]) == 0
    page = parse_markdown(capsys.readouterr().out)
    assert "σ = 0" not in page.rows[0]
    assert page.get_column("change") == {"algo": "−50.0%", "algo + PACT": "−20.0%"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--methods", "algo", "x"], "(algo; algo + PACT), got 'x'"),
        (["--sigma", "2"], "(0, 3), got 2.0"),
        (["--label", "x", "y"], "labels must name rows"),
        (["--label", "algo + PACT", "algo"], "labels must be unique"),
    ],
)
def test_invalid_selection(study, save_runs, get_error_line, arguments, cause):
    assert cause in get_error_line("report", save_runs("runs", study), *arguments)


@pytest.mark.parametrize(("fields", "expected"), [({}, "algo [lr=1]"), (ROADS, "algo [lr=2]")])
def test_best_uses_validation_score(make_runs, get_column, fields, expected):
    runs = make_runs([10, 10], params={"lr": 1}, validation_score=6.0, **fields)
    runs += make_runs([20, 20], params={"lr": 2}, validation_score=5.0, **fields)
    score = "10.00 ± 0.00" if expected == "algo [lr=1]" else "20.00 ± 0.00"
    assert get_column(runs, "σ = 3", best=True) == {expected: score}


def test_best_keeps_each_method(make_runs, get_labels):
    runs = make_runs([1], validation_score=0.0)
    for trust in (0.5, 1.0):
        runs += make_runs([1], stack="pact", trust=trust, validation_score=-trust)
    assert get_labels(runs, best=True) == ["algo", "algo + PACT (trust 0.5)"]


def test_best_compares_shared_seeds_and_penalises_failures(make_runs, get_labels):
    runs = make_runs([1, 1], params={"lr": 1}, validation_score=5.0)
    runs += make_runs([1, None], params={"lr": 2}, validation_score=9.0)
    runs += make_runs([1, 1], params={"lr": 3}, validation_score=4.0)
    runs += make_runs([1], first_seed=2, params={"lr": 3}, validation_score=100.0)
    runs += make_runs([1, 1], params={"lr": 4}, sigma=0.0, validation_score=50.0)
    assert get_labels(runs, best=True) == ["algo [lr=1]"]


def test_best_requires_validation_scores(make_runs, save_runs, get_error_line):
    save_runs("runs", make_runs([1], params={"lr": 1}) + make_runs([2], params={"lr": 2}))
    assert "best needs a validation_score" in get_error_line("report", "--best")


def test_reference_rows(make_runs, save_runs, get_labels):
    save_runs("reference", make_runs([5], name="MAPPO") + make_runs([5], name="IQL", **ROADS))
    assert get_labels(make_runs([1]), reference=True) == ["algo", "MAPPO (reference)"]
    assert "IQL" not in report(make_runs([1]), reference=True)
    assert "IQL" in report(reference=True)


def test_idle_label_omits_observations(study, make_runs, get_labels):
    idle = make_runs([0, 1, 2], algorithm="idle", name="idle", observe=["shortfall"])
    assert get_labels(study + idle) == ["algo", "algo + PACT", "idle"]


def test_idle_row_and_verdict(study, make_card_runs, save_runs, get_labels, get_column):
    save_runs("reference", make_card_runs({"overdrive": [99, 100, 98]}))
    assert get_labels(study) == ["algo", "algo + PACT", "idle (reference)"]
    assert get_column(study, "normalised")["algo"] == "0.49"
    assert "Validity card: fail (not trivial)." in report(study)
    assert "idle" not in report(study, format="csv")
    other_task = [replace(run, env_kwargs={"max_cycles": 5}) for run in study]
    assert "idle" not in report(other_task)
    assert "Validity card" not in report(other_task)


def test_unregistered_task(make_card_runs, tmp_path, monkeypatch, get_column):
    (tmp_path / "lab_tasks.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    learner = {"algorithm": "lab:train", "name": "ours"}
    runs = make_card_runs(learner=learner, env_id="lab/Spread-v0", env_module="lab_tasks")
    assert get_column(runs, "normalised", "lab/Spread: return")["ours"] == "0.60"
    assert get_column(runs, "σ = 3", "lab/Spread: x_position")["ours"] == "6.10 ± 0.10"
    assert "Validity card: pass." in report(runs)


def test_normalised_score_across_tasks(make_card_runs, make_runs, get_column):
    runs = make_card_runs() + make_card_runs(env_id="pact/VMAS-Balance-v0", higher_is_better=False)
    runs += make_runs([50, 50, 50], name="partial")
    title = "2 tasks at σ = 3: normalised score"
    assert get_column(runs, "interquartile mean", title) == {
        "MAPPO + oracle": "0.98",
        "MAPPO + Overdrive": "0.65",
        "MAPPO": "0.60",
    }
    probabilities = get_column(runs, "probability of improvement", title)
    assert list(probabilities.values()) == ["1.00", "1.00", "–"]
    reordered = get_column(runs, "probability of improvement", title, methods=["oracle", "none"])
    assert reordered == {"MAPPO + oracle": "–", "MAPPO": "0.00"}
    assert get_column(runs, "above 0.9", "performance profile")["MAPPO + oracle"] == "1.00"


def test_method_without_interval_is_bold_by_its_mean(make_card_runs, make_runs):
    runs = []
    for env_id in ("pact/Ant-v0", "pact/VMAS-Balance-v0"):
        runs += make_card_runs(env_id=env_id) + make_runs([11], name="single", env_id=env_id)
    table = report(runs).partition("2 tasks at σ = 3: normalised score")[2].partition("Tasks:")[0]
    assert "| single " in table
    assert [row.split("|")[1].strip() for row in table.splitlines() if "**" in row] == [
        "MAPPO + oracle"
    ]


def test_best_settings_aggregate_across_tasks(make_card_runs, make_runs, get_column):
    runs = []
    for env_id, best_lr in (("pact/Ant-v0", 1), ("pact/VMAS-Balance-v0", 2)):
        runs += make_card_runs(env_id=env_id)
        for lr in (1, 2):
            score = 81.0 if lr == best_lr else 11.0
            runs += make_runs([score] * 2, env_id=env_id, params={"lr": lr}, validation_score=score)
    assert get_column(runs, "interquartile mean", "normalised score", best=True)["algo"] == "0.80"


@pytest.mark.parametrize("unharmed", [[-5, -4, -3], [-20, 2, 25]])
def test_no_normalised_score_unless_learner_beats_idle(make_card_runs, unharmed):
    assert "normalised" not in report(make_card_runs({"unharmed": unharmed})).lower()


def test_change_across_tasks(make_runs, parse_markdown):
    def make_study(count):
        runs = make_runs([100] * count, sigma=0.0) + make_runs([10] * count, sigma=0.0, **ROADS)
        return runs + make_runs([80] * count) + make_runs([11] * count, **ROADS)

    last_row = parse_markdown(report(make_study(10))).rows[-1]
    assert last_row == ["algo", "3", "20", "−15.0%", "−15.0% to −15.0%"]
    assert "interquartile" not in report(make_study(5))


def test_no_heavy_imports(study, save_runs):
    save_runs("runs", study)
    code = (
        "import sys, pact_envs as p; p.report('runs'); p.compare('runs', 'runs'); "
        "p.validate('runs'); print({'numba', 'matplotlib', 'scipy.stats'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_invalid_arguments(study):
    with pytest.raises(ValueError, match="unknown format 'doc'"):
        report(study, format="doc")
    with pytest.raises(ValueError, match="nothing to report"):
        report()
