"""A private Slurm cluster, for as long as a `with` block lasts."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.tools.waiting import until

INSTALLED = shutil.which("slurmctld", path=f"{os.defpath}:/usr/sbin")
AVAILABLE = bool(os.environ.get("CI") or (INSTALLED and os.geteuid() == 0))
"""In CI, a missing Slurm fails the tests instead of skipping them."""


@contextlib.contextmanager
def sandbox(*options, kill_wait=2):
    """Yield the words that run a command on the cluster's login host.

    `kill_wait` is the time between SIGTERM and SIGKILL.
    """
    if not AVAILABLE:
        pytest.skip("needs root and Slurm")
    command = [Path(__file__).with_name("slurm-sandbox"), "run", *options, "--"]
    command += ["sh", "-c", 'echo "$SLURM_CONF"; exec cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as box:
        settings = box.stdout.readline().strip()
        assert settings, "the sandbox did not start"
        inside = psutil.Process(box.pid).children
        [login] = until(lambda: [each for each in inside(recursive=True) if each.name() == "cat"])
        namespaces = ["--pid", "--net", "--mount", "--uts", "--ipc"]
        words = ["env", f"SLURM_CONF={settings}", "nsenter", "-t", str(login.pid), *namespaces]
        if kill_wait != 2:
            file = Path(settings)
            file.write_text(file.read_text().replace("KillWait=2", f"KillWait={kill_wait}"))
            subprocess.run([*words, "scontrol", "reconfigure"], check=True)
        yield words
