"""Prints the speed tables in Markdown. Each part is a module that defines `run_benchmarks()`."""

import argparse
from importlib import import_module
from pkgutil import iter_modules

import benchmarks

PARTS = sorted(
    {module.name for module in iter_modules(benchmarks.__path__)}
    - {"__main__", "timing", "learning_curves"}
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; the parts are {', '.join(PARTS)}")
    for part in parts:
        print(f"\n### {part}\n\n| case | what | µs | times as fast | goal |")
        print("| --- | --- | ---: | ---: | --- |")
        case = None
        for row in import_module(f"benchmarks.{part}").run_benchmarks():
            micros = f"{row.micros:,.0f}" if row.micros >= 100 else f"{row.micros:.3g}"
            ratio = goal = ""
            if row.ratio is not None:
                ratio = f"{row.ratio:,.0f}" if row.ratio >= 100 else f"{row.ratio:.3g}"
                if row.goal is not None:
                    goal = f"{row.goal:,g}" + ("" if row.ratio >= row.goal else ", **missed**")
            shown, case = "" if row.case == case else row.case, row.case
            print(f"| {shown} | {row.what} | {micros} | {ratio} | {goal} |", flush=True)


if __name__ == "__main__":
    main()
