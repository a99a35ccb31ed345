"""A reader's folder, in which the manual's examples are run as they are written."""

import ast
import contextlib
import gc
import glob
import io
import json
import os
import re
import shlex
import shutil
import sys
import tomllib
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import typer

import ogas_hpc
from ogas_hpc import cli
from ogas_hpc.compare import Study
from tests.docs.pages import ROOT
from tests.tools.campaign import Campaign

TINY = {
    "budget.simulations": 8,
    "budget.steps": 8,
    "training.batch": 4,
    "surrogate.width": 8,
    "validation.simulations": 2,
    "calibration.simulations": 0,
    "cluster.scheduler": "local",
    "cluster.transport": "socket",
    "cluster.poll": 1,
    "cluster.solvers.workers": 1,
}
"""Added to what submits a campaign, by `--set`."""
NEVER_RUN = {
    "python3 -m venv": "The tests run in such an environment, which .ci/run makes.",
    "source .venv/bin/activate": "The same.",
    "pip install": "It needs the network. The extras that it names must exist.",
    "pytest": "It is what runs this.",
    "python -m benchmarks": "Times are never tested, and NAME stands for any.",
    "tensorboard": "It is another project's server.",
}


def lines(example):
    """A shell block's commands, each as its words."""
    for line in re.split(r"\n|&&", example.text.replace("\\\n", " ")):
        if words := shlex.split(line, comments=True):
            yield [words[0].removeprefix(".venv/bin/"), *words[1:]]


def overrides(settings):
    return [f"{key}={json.dumps(value)}" for key, value in settings.items()]


class Desk(contextlib.ExitStack):
    """Inside `with`, it is the working directory, and has a copy of `jobs/`."""

    def __init__(self, folder):
        super().__init__()
        self._shell = self.enter_context(Campaign(folder))
        self._shell.file.unlink()
        shutil.copytree(ROOT / "jobs", folder / "jobs", ignore=shutil.ignore_patterns("runs"))
        self.enter_context(contextlib.chdir(folder))
        self.enter_context(patch.dict(os.environ, self._shell.environment))
        self.enter_context(patch.object(sys, "path", ["", *sys.path]))
        _forget_modules(folder.parent)  # Another test may have loaded a `solver` of its own.
        self.callback(_forget_modules, folder)
        self.callback(gc.set_threshold, *gc.get_threshold())

    def write(self, files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    def campaign_file(self, name, *examples, **more):
        """The settings of several TOML blocks together, and what they leave to the reader."""
        settings = {key: value for each in examples for key, value in each.settings.items()}
        settings |= {key.replace("__", "."): value for key, value in more.items()}
        self.write({name: "\n".join(overrides(settings))})
        return Path(name)

    def sh(self, example, shrink=(), unrun=()):
        """Return what was printed. `unrun` maps a command's start to why it is only checked."""
        printed = []
        for words in lines(example):
            line = " ".join(words)
            if line.startswith((*unrun, *NEVER_RUN)):
                printed.append(self._check(words))
            elif words[0] == "cd":
                os.chdir(words[1])
            else:
                printed.append(self.run(words, shrink))
        return "".join(printed)

    def run(self, words, shrink=()):
        assert words[0] in ("ogas", "ogas-submit"), f"no test can run `{shlex.join(words)}`"
        words = [name for word in words for name in _expanded(word)]
        if words[0] == "ogas-submit":
            self._check(words)  # As it is written, since shrinking could hide a fault.
        if shrink and (words[0] == "ogas-submit" or words[1] in ("doctor", "compare")):
            words += [word for each in overrides(dict(shrink)) for word in ("--set", each)]
        return _call(words)

    def train(self, file, shrink=TINY):
        """Run a campaign file to its end."""
        self.run(["ogas-submit", str(file), "--wait"], shrink)

    def python(self, example, steady=(), **given):
        """Return the block's names, with the values of its bare expressions as `shown`.

        `given` is what the page leaves to the reader. A line that says "steady" gets `steady` too.
        """
        names, text = {"ogas_hpc": ogas_hpc, "shown": [], **given}, example.text
        for node in ast.parse(text).body:
            source = ast.unparse(node)
            if isinstance(node, ast.Expr):
                apart = "steady" in text.splitlines()[node.lineno - 1]
                names["shown"].append(eval(source, names | dict(steady) if apart else names))
            else:
                exec(source, names)
        return names

    def _check(self, words):
        if words[0] == "ogas-submit":
            return _call([*words, "--dry-run"])
        if words[:2] == ["ogas", "compare"]:  # It checks every variant before it runs any.
            with patch.object(Study, "run", side_effect=SystemExit):
                return _call(words)
        if words[0] == "ogas":
            app = typer.Typer()
            app.command()(import_module(f"ogas_hpc.cli.{words[1]}").command)
            assert typer.main.get_command(app).make_context(words[1], words[2:]).args == []
        if words[0] == "pip":
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            for extras in re.findall(r"\[(.*)]", words[-1]):
                assert set(extras.split(",")) <= project["optional-dependencies"].keys()
        return ""


def _call(words):
    """In this process, so that torch is imported once. Jobs are processes of their own."""
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    fault = None
    with patch.object(sys, "argv", words), contextlib.redirect_stdout(printed):
        try:
            getattr(cli, words[0].replace("-", "_"))()
        except SystemExit as end:
            fault = end.code
    text = printed.buffer.getvalue().decode()
    assert not fault, f"{shlex.join(words)}\n{text}{fault}"
    return text


def _expanded(word):
    return sorted(glob.glob(word)) if "*" in word else [word]  # noqa: PTH207


def _forget_modules(folder):
    for name, module in [*sys.modules.items()]:
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(folder)):
            del sys.modules[name]
