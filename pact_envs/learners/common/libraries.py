"""The versions of the learning libraries that the adapters support."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from pact_envs.utils.extras import is_installed

# The adapters subclass these libraries' classes, which change between release series.
SUPPORTED_VERSIONS = {
    "benchmarl": ">=1.5.2,<1.6",
    "torchrl": ">=0.11,<0.12",  # BenchMARL's own upper bound
    "stable_baselines3": ">=2.9,<3",
    "supersuit": ">=3.11,<4",
    "skrl": ">=2.1,<3",
    "agilerl": ">=2.58,<3",
    "torch": ">=2.2,<3",
}
INSTALLATION_URLS = {"harl": "https://github.com/PKU-MARL/HARL#installation"}  # not on PyPI


@contextmanager
def require_libraries(*libraries: str) -> Iterator[None]:
    """Check the libraries before the imports in the `with` block run.

    Raises:
        ImportError: A library is missing or has an unsupported version. The message has the
            install command.
    """
    for library in libraries:
        if library in INSTALLATION_URLS:
            if not is_installed(library):
                raise ImportError(
                    f"this adapter needs {library}, which is not on PyPI. Install it as its "
                    f"authors describe: {INSTALLATION_URLS[library]}",
                    name=library,
                )
            continue
        specifier = SUPPORTED_VERSIONS[library]
        advice = f'Run: pip install "{library}{specifier}"'
        if not is_installed(library):
            raise ImportError(f"this adapter needs {library}. {advice}", name=library)
        from packaging.specifiers import SpecifierSet  # the base install may lack it until here

        installed = version(library)
        if not SpecifierSet(specifier).contains(installed, prereleases=True):
            raise ImportError(f"this adapter needs {library}{specifier}, got {installed}. {advice}")
    yield
