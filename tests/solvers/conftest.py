import os
import tempfile

import pytest

from tests.solvers.ways import OPEN_MPI, OUR_PROGRAMS, SYSTEM_PATH


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path):  # `tmp_path` first, or pytest would make it in here.
    """Our environment is active, as a user's would be. Gives the node's scratch."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"PATH": f"{OUR_PROGRAMS}{os.pathsep}{SYSTEM_PATH}", "TMPDIR": folder}
        for name, value in (OPEN_MPI | variables).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield folder
