"""Calls a function in a new process that can crash, time out or be killed.

A launcher is a long-lived process that imports the heavy libraries once and, on Linux, forks for
each call. It never imports user code, so no state passes from one run to the next. loky starts
the launchers, because `multiprocessing` and the pools built on it import the caller's `__main__`.
"""

import atexit
import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import Any

import loky
import psutil
from loky.process_executor import TerminatedWorkerError

from pact_envs.harness.execution.inputs import LibraryVersions, hash_first_party_packages
from pact_envs.utils.loading import FIRST_PARTY_PACKAGES

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
POLL_INTERVAL = 0.25  # seconds
EXIT_TIMEOUT = 20  # seconds for the algorithm's loggers to flush and close
IDLE_TIMEOUT = 5  # seconds after which an unused launcher exits
# Defaults that make a score independent of the number of jobs and cores.
ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONHASHSEED"), "1"
)
# Importing these starts no thread and initialises no device, so a fork can follow.
PRELOADABLE_PACKAGES = frozenset(
    {*FIRST_PARTY_PACKAGES, "numpy", "numba", "scipy", "pandas", "gymnasium", "pettingzoo"}
    | {"pandapower", "vmas", "mujoco", "gymnasium_robotics", "torch", "tensordict", "torchrl"}
)
_INPUT_ERRORS = (ImportError, TypeError, OSError, ValueError)


class ProcessDiedError(RuntimeError):
    """A process ended without a result."""


class LauncherPool:
    """The launchers of one command on one machine. Its methods are thread-safe."""

    def __init__(self, preloaded_modules: Iterable[str] | None) -> None:
        """With None, nothing is preloaded. Otherwise the list grows with what calls import."""
        self._is_preloading = preloaded_modules is not None and START_METHOD == "fork"
        self._preloaded_modules = dict.fromkeys(preloaded_modules or ())
        self._idle_launchers: list[loky.ProcessPoolExecutor] = []
        self._launchers: set[loky.ProcessPoolExecutor] = set()
        self._lock = threading.Lock()
        self.stop_event = threading.Event()
        self.library_versions = LibraryVersions()

    def run_in_subprocess(self, function: Callable[[], Any], timeout: float | None) -> Any:
        """Return `function()`, as called in a new process.

        Raises:
            TimeoutError: It ran for `timeout` seconds, and was killed with its subprocesses.
            ProcessDiedError: Its process ended without a result.
        """
        for _ in range(2):  # a launcher's death, unlike its child's, is not the run's failure
            with suppress(TerminatedWorkerError):
                return self._submit_call(function, timeout)
        raise ProcessDiedError("the run's parent process died twice")

    def stop_launchers(self) -> None:
        """Kill every launcher with its subprocesses, and reject later calls."""
        with self._lock:
            self.stop_event.set()
            launchers, self._launchers = self._launchers, set()
        for launcher in launchers:
            launcher.shutdown(kill_workers=True)

    def _submit_call(self, function: Callable[[], Any], timeout: float | None) -> Any:
        with self._lock:
            if self.stop_event.is_set():
                raise InterruptedError("the command has stopped")
            launcher = self._idle_launchers.pop() if self._idle_launchers else _start_launcher()
            self._launchers.add(launcher)
            modules = list(self._preloaded_modules) if self._is_preloading else []
            future = launcher.submit(_launch_child, function, timeout, modules, os.getpid())
        result, imported_modules = future.result()
        with self._lock:
            self._preloaded_modules.update(dict.fromkeys(imported_modules))
            self._idle_launchers.append(launcher)
        if isinstance(result, Exception):
            raise result
        return result


def _start_launcher() -> loky.ProcessPoolExecutor:
    multiprocessing.current_process().daemon = False  # a daemonic Dask worker may have no children
    return loky.ProcessPoolExecutor(
        max_workers=1,
        timeout=IDLE_TIMEOUT,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),  # the command handles Ctrl-C for all processes
        env={key: os.environ.get(key, value) for key, value in ENVIRONMENT.items()}
        # Importing torch exceeds loky's 300 MB, after which it restarts the launcher and warns.
        | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},
    )


def _launch_child(
    function: Callable[[], Any], timeout: float | None, modules: list[str], owner_pid: int
) -> tuple[Any, list[str]]:
    """In a launcher: return the call's result or error, and the modules that it imported."""
    hash_first_party_packages()
    gc.disable()  # collections during the imports only cost time
    # First-party modules come first, because they silence the simulators' import notices.
    for name in sorted(modules, key=lambda name: not name.startswith(FIRST_PARTY_PACKAGES)):
        with suppress(Exception):  # if the run needs the module, its own import reports the error
            import_module(name)
    gc.freeze()  # the child's collections then copy none of the shared pages
    gc.enable()
    context: Any = multiprocessing.get_context(START_METHOD)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_child, args=(function, sender))
    child.start()
    try:
        return _wait_for_result(child, receiver, timeout, owner_pid)
    finally:
        if child.is_alive():
            _kill_process_tree(child.pid)
        child.join()


def _wait_for_result(
    child: Any, receiver: Connection, timeout: float | None, owner_pid: int
) -> tuple[Any, list[str]]:
    deadline = time.monotonic() + (timeout or float("inf"))
    while not wait([receiver, child.sentinel], min(POLL_INTERVAL, deadline - time.monotonic())):
        if not _is_running(owner_pid):  # a killed command must leave no training behind
            _kill_process_tree(child.pid)
            os._exit(1)
        if time.monotonic() >= deadline:
            return TimeoutError(), []
        if not child.is_alive():  # its own children keep the sentinel open
            break
    if not receiver.poll():
        child.join()
        return ProcessDiedError(f"the run's process died, with exit code {child.exitcode}"), []
    result = receiver.recv()
    child.join(EXIT_TIMEOUT)
    return result


def _run_child(function: Callable[[], Any], sender: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # the platform's default, and not loky's
    inherited_modules = set(sys.modules)
    try:
        result = function()
    except Exception as error:  # as a built-in type, because the parent lacks the user's modules
        error_type = next((base for base in _INPUT_ERRORS if isinstance(error, base)), None)
        result = error_type(str(error)) if error_type else ValueError(repr(error))
    new_modules = [name for name in list(sys.modules) if name not in inherited_modules]
    sender.send((result, [n for n in new_modules if n.partition(".")[0] in PRELOADABLE_PACKAGES]))
    # A forked process skips the interpreter's shutdown, which would close loggers and files.
    atexit._run_exitfuncs()
    for candidate in gc.get_objects():
        if issubclass(type(candidate), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with suppress(OSError, ValueError):
                candidate.flush()


def _exit_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    _kill_process_tree(os.getpid())


def _kill_process_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
