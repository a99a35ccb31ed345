"""What the manual shows is true: the README's way runs, and every other example is well formed."""

import ast
import re
import shlex
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
import typer
from pydantic import ValidationError

from ogas_hpc.config import Campaign as Settings
from tests.tools.campaign import Campaign

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(text):
    """Ours, each as its words."""
    for block in blocks(text, "sh"):
        for line in re.split(r"\n|&&", block.replace("\\\n", " ")):
            words = shlex.split(line.partition(" > ")[0], comments=True)
            if words and Path(words[0]).name in ("ogas", "ogas-submit"):
                yield [Path(words[0]).name, *words[1:]]


@every_page
def test_commands_have_the_options_that_are_shown(page):
    for program, *words in commands(page.read_text()):
        name = "submit" if program == "ogas-submit" else words.pop(0)
        app = typer.Typer()
        app.command()(import_module(f"ogas_hpc.cli.{name}").command)
        assert typer.main.get_command(app).make_context(name, words).args == []


@every_page
def test_settings_that_are_shown_exist_and_take_those_values(page):
    for block in blocks(page.read_text(), "toml"):
        try:
            Settings.model_validate(tomllib.loads(block))
        except ValidationError as error:
            assert {fault["type"] for fault in error.errors()} == {"missing"}, block


@every_page
def test_python_that_is_shown_imports_only_what_exists(page):
    for block in blocks(page.read_text(), "python"):
        for node in ast.walk(ast.parse(block)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ogas_hpc"):
                assert all(hasattr(import_module(node.module), each.name) for each in node.names)


@every_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{file}#{anchor}"


@pytest.mark.slow
def test_the_readme_leads_from_init_to_a_band_a_report_and_an_export(tmp_path, monkeypatch):
    section = PAGES[0].read_text().split("## Your own problem")[1].split("\n## ")[0]
    monkeypatch.chdir(tmp_path)
    with Campaign(tmp_path) as run:
        run.file.unlink()
        run.path = tmp_path / "runs" / "campaign"
        run.command("ogas", "init")
        for words in commands(section):
            run.command(*words)
            if words[0] == "ogas-submit":
                assert run.wait()["state"] == "finished"
        point = {"viscosity": 0.02, "amplitude": 0.5, "shift": 0}
        state = f"import solver; state = next(solver.simulate({point}))"
        check = "assert prediction.guaranteed and (prediction.lower < prediction.upper).all()"
        run.command("python", "-c", f"{state}\n{blocks(section, 'python')[-1]}\n{check}")
    assert (run.path / "report.html").is_file() and (run.path / "surrogate.pt2").is_file()
