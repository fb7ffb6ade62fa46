import os

import pytest

from pact_envs.harness.execution.processes import START_METHOD, LauncherPool

# loky measures a worker's memory at most once a second.
LARGE_MODULE = "import time\nDATA = b'x' * 400_000_000\ntime.sleep(1.1)\n"


@pytest.mark.skipif(START_METHOD != "fork", reason="only a forking launcher preloads modules")
def test_launcher_persists_after_large_import(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    pool = LauncherPool(["large_module"])
    try:
        launcher_pids = {pool.run_in_subprocess(os.getppid, None)}  # the module is still missing
        (tmp_path / "large_module.py").write_text(LARGE_MODULE)
        launcher_pids |= {pool.run_in_subprocess(os.getppid, None) for _ in range(2)}
    finally:
        pool.stop_launchers()
    assert len(launcher_pids) == 1
