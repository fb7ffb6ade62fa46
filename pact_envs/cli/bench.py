"""`pact-envs bench`."""

import argparse
from contextlib import suppress
from typing import Any

from pact_envs.cli.run_arguments import (
    LIST_OPTIONS,
    PAIR_OPTIONS,
    add_condition_arguments,
    parse_value,
    print_summary,
    split_pair,
)
from pact_registry.suites import SUITES


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("algorithm", help="module:train, path/to/file.py:train, host, idle or random")
    suite_help = f"{', '.join(SUITES)}: the default envs, sigmas, stacks, seeds, steps and episodes"
    add("--suite", default="standard", help=suite_help)
    add("--env", metavar="ID", help="such as pact/Ant-v0 or my_module:lab/Mine-v0", **LIST_OPTIONS)
    add_condition_arguments(parser)
    add("--seeds", type=int, metavar="N", help="how many seeds to run")
    add("--first-seed", type=int, default=0, metavar="N", help="the first of them (default: 0)")
    add("--steps", type=_parse_count, metavar="N", help="each run's training budget")
    add("--episodes", type=int, metavar="N", help="how many episodes are scored")
    add("--set", dest="params", help="for the algorithm, as task.params", **PAIR_OPTIONS)
    sweep_options: dict[str, Any] = {**PAIR_OPTIONS, "type": _parse_sweep, "metavar": "KEY=V1,V2"}
    add("--sweep", help="like --set, for every combination of the values", **sweep_options)
    add("--observe", metavar="KEY", help="info keys to append to observations", **LIST_OPTIONS)
    add("--headroom", action="store_true", help="let the algorithm send what a compensator can")
    add("--privileged", action="store_true", help="put privileged keys in info, and mark the runs")
    add("--name", help="what reports call the algorithm")
    add("--tensorboard", action="store_true", help="also write the metrics as TensorBoard events")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--out", default="runs", metavar="DIRECTORY", help="for the results (default: runs)")


def run(args: argparse.Namespace) -> int:
    from pact_envs.harness import bench

    keywords = {key: value for key, value in vars(args).items() if key != "command"}
    return print_summary(bench(**keywords), args.out)


def _parse_sweep(text: str) -> tuple[str, list[Any]]:
    """Values are separated by the commas that are outside brackets."""
    key, joined_values = split_pair(text)
    items, depth = [""], 0
    for character in joined_values:
        depth += (character in "[({") - (character in "])}")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    if not all(item.strip() for item in items):
        raise argparse.ArgumentTypeError(f"expected KEY=V1,V2 with no empty value, got {text!r}")
    return key, [parse_value(item.strip()) for item in items]


def _parse_count(text: str) -> int:
    with suppress(ValueError):
        if float(text).is_integer():  # budgets are often written 1e6
            return int(float(text))
    raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
