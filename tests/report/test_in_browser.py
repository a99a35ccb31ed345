"""One real campaign, in which every name is one that a page or a spreadsheet might run."""

import csv
import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ogas_hpc.store.history import History
from tests.report.browser import Browser
from tests.tools.campaign import Campaign

pytestmark = pytest.mark.slow

NAME = "<script>=1+1<img src=x onerror=ran=1>"
FIELDS = ["<script>ran=1</script>", "=1+1", r"$\oops{$"]
QUANTITY = "</svg><script>"
OPTIONS = ["=1+1", "<b>$x^$"]
CAUSE = "<img src=x onerror=ran=1>"
SOLVER = f"""
import numpy as np

def simulate(point):
    if point["speed"] > 0.85:
        raise ValueError({CAUSE!r})
    x, y = np.indices((8, 8)) / 8
    for time in range(4):
        wave = np.sin(6 * x + 3 * y + time * point["speed"])
        yield {{name: wave + n for n, name in enumerate({FIELDS!r})}}
"""
SETTINGS = {
    "space.speed": [0, 1],
    "space.scheme.choices": OPTIONS,
    f'quantities."{QUANTITY}".kind': "total",
    f'quantities."{QUANTITY}".field': FIELDS[1],
    "sampler.method": "sobol",
    "surrogate.members": 2,
    "surrogate.width": 8,
    "training.batch": 4,
    "budget.simulations": 24,
    "budget.steps": 20,
    "validation.every_steps": 10,
    "calibration.simulations": 12,
    "cluster.solvers.workers": 1,
}


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    with Campaign(tmp_path_factory.mktemp("report"), SETTINGS, solver=SOLVER) as campaign:
        campaign.path = campaign.folder / NAME
        campaign.submit("--wait")
        yield campaign


@pytest.fixture(scope="module")
def browser(campaign):
    assert "report.html" in campaign.command("ogas", "report", campaign.path).stdout
    with Browser(campaign.folder / "profile") as browser:
        browser.open(campaign.path / "report.html")
        yield browser


def text_of(browser, selector):
    found = f"[...document.querySelectorAll({json.dumps(selector)})]"
    return browser.value(f"{found}.map(each => each.textContent)")


def test_the_page_renders_every_section_verdict_first_and_fetches_nothing(campaign, browser):
    assert browser.fetched() == [(campaign.path / "report.html").as_uri()]
    sections = browser.value(
        """[...document.querySelectorAll("section")].map(section => [section.id,
            [...section.querySelectorAll("svg")].filter(svg => svg.clientHeight > 100).length])"""
    )
    charts = {"verdict": 0, "cases": 2, "learning": 2, "errors": 2, "rollout": 1, "bands": 2}
    charts |= {"quantities": 1, "hardness": 1, "points": 1, "failures": 0, "hours": 1}
    assert sections == [*map(list, charts.items()), ["settings", 0]]
    assert browser.value("document.documentElement.scrollWidth <= innerWidth")
    mean = campaign.directory.status().evaluation.mean
    shown = text_of(browser, ".figures b")[0]
    assert float(shown.removesuffix("%")) == pytest.approx(100 * mean, rel=0.05)
    assert "torch" in text_of(browser, "#settings td")


def test_names_stay_text_in_the_page(browser):
    assert browser.value("typeof ran") == "undefined"
    assert text_of(browser, "script, img, svg b, td b") == []
    assert text_of(browser, "h1") == [NAME]
    assert set(FIELDS) <= set(text_of(browser, "#cases svg text"))
    assert set(OPTIONS) <= set(text_of(browser, "#points svg text"))
    assert QUANTITY in text_of(browser, "#quantities td")
    assert any(CAUSE in cell for cell in text_of(browser, "#failures td"))


def test_names_stay_text_in_the_list_of_simulations(campaign):
    listed = campaign.command("ogas", "simulations", campaign.path, "--csv").stdout
    rows = list(csv.DictReader(listed.splitlines(keepends=True)))
    assert {row["point.scheme"] for row in rows} == {"'=1+1", "<b>$x^$"}


def test_tensorboard_has_the_metrics_in_one_file(campaign):
    [_] = (folder := campaign.path / "tensorboard").iterdir()
    read = EventAccumulator(str(folder)).Reload()
    evaluations = History(campaign.path).evaluations()
    means = {each.step: each.value for each in read.Scalars("validation/mean")}
    assert means == pytest.approx({each.step: each.mean for each in evaluations})
    assert read.Scalars("training/loss")[-1].step == 20
    assert read.Scalars(f"quantities/{QUANTITY}")
