"""The wheel and the sdist hold every package file, and the base install needs no extra."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PACKAGE_DIRECTORIES = ("pact_envs", "registry/pact_registry", "wrappers/pact_wrappers")


def run_python(*arguments, **settings):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **settings
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_wheel_holds_every_file_and_runs_demo(root, tmp_path):
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    run_python("-m", "build", "--no-isolation", "--outdir", tmp_path, root)  # via the sdist
    site = tmp_path / "site"
    wheel = next(tmp_path.glob("*.whl"))
    run_python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, wheel)
    for directory in PACKAGE_DIRECTORIES:
        command = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
        expected = subprocess.check_output(command, cwd=root / directory, text=True).splitlines()
        package = site / Path(directory).name
        installed = [path.relative_to(package) for path in package.rglob("*") if path.is_file()]
        assert "py.typed" in expected
        assert sorted(map(str, installed)) == sorted(expected)
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    location = run_python("-c", "import pact_envs; print(pact_envs.__file__)", **settings)
    assert location.startswith(str(site))
    assert "+ PACT " in run_python(site / "bin" / "pact-envs", "demo", "--episodes", 1, **settings)


@pytest.fixture
def run_without_extras(root):
    """Return a function that runs code in which no extra's library is importable."""
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].values()
    blocked = {Requirement(line).name.replace("-", "_") for lines in extras for line in lines}
    blocked = blocked - {"pact_envs"} | {"PIL", "pygame", "skrl"}
    prefix = f"""
import sys
from importlib.machinery import PathFinder
class FilteredFinder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {sorted(blocked)} else super().find_spec(name, path, target)
sys.meta_path[sys.meta_path.index(PathFinder)] = FilteredFinder
"""
    return lambda code: run_python("-c", prefix + code, cwd=root / "tests")


def test_core_imports_no_extra(run_without_extras):
    code = """
import pact_envs, pact_wrappers, toys
def make_env(sigma, alone):
    W = toys.make_dense_coupling(3)
    return pact_envs.Harmed(toys.TargetEnv(), W, sigma=sigma, alone=alone, period=40)
pact_wrappers.PACT(make_env(3, None)).reset()
parts = dict(make_env=make_env, policy=toys.select_target_actions)
print(pact_envs.diagnose(lambda: parts, runs=4).kind)
"""
    assert run_without_extras(code) == "interaction-mediated\n"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("pact_envs.report(reference=True, format='html')", '".[harness]"'),
        ("pact_envs.bench", '".[harness]"'),
        ("import pact_envs.learners.skrl", '"skrl>='),
    ],
)
def test_missing_library_error_has_install_command(run_without_extras, statement, expected):
    code = f"import pact_envs\ntry: {statement}\nexcept ImportError as error: print(error)"
    assert f"pip install {expected}" in run_without_extras(code)
