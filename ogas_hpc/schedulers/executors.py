"""submitit's executors, given our scripts in place of its pickled functions.

They work in a temporary folder, since they would read "%j" in a campaign's path as a pattern.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

_EXEC = "import json, os, sys; os.dup2(1, 2); os.execvpe(sys.argv[2], sys.argv[2:], json.load(open(sys.argv[1])))"  # noqa: E501


class Refused(Exception):
    """`sbatch` gave no job id."""

    def __init__(self, status: int, output: str) -> None:
        super().__init__(status, output)
        self.status, self.output = status, output


class _ScriptExecutor(submitit.SlurmExecutor):
    command: list[str]

    @classmethod
    def affinity(cls) -> int:
        return 2  # A missing sbatch is reported like any other refusal.

    def _make_submission_file_text(self, command: str, uid: str) -> str:
        return command

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        return [*self.command, str(submission_file_path)]

    @staticmethod
    def _get_job_id_from_submission_command(string: bytes | str) -> str:
        # A site's banner may also say "job" before a number.
        if found := re.search(r"Submitted batch job (\d+)", str(string)):
            return found[1]
        raise Refused(0, str(string))


def submit_to_slurm(sbatch: Sequence[str], script: str, variables: Mapping[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        executor = _ScriptExecutor(folder)
        executor.command = _within(variables, folder, sbatch)
        try:
            return executor._submit_command(script).job_id
        except FailedJobError as error:
            if not isinstance(cause := error.__cause__, subprocess.CalledProcessError):
                raise
            raise Refused(cause.returncode, cause.output) from None


def submit_locally(command: Sequence[str], variables: Mapping[str, str]) -> str:
    """Run a command that detaches a job, and return what it printed.

    The command takes the place of submitit's controller, which SIGUSR2 would end, and whose tasks
    would outlive it.
    """
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer")
        line = f"exec {shlex.join(_within(variables, folder, command))} >{shlex.quote(str(answer))}"
        executor = submitit.LocalExecutor(folder)
        executor.update_parameters(setup=[line])
        job: submitit.Job[None] = executor._submit_command("")
        while not job.done():
            time.sleep(0.005)
        return answer.read_text().strip()


def _within(variables: Mapping[str, str], folder: str, command: Sequence[str]) -> list[str]:
    """submitit takes no environment, and on a command line other users could read it."""
    file = Path(folder, "environment")
    file.write_text(json.dumps(variables))
    return [sys.executable, "-ISc", _EXEC, str(file), *command]
