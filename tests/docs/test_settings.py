"""Examples that need a site or GPUs: their scripts are written, but not submitted."""

from pathlib import Path

import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.config.design import read_design
from ogas_hpc.domain import Space
from tests.docs.pages import Example

SPACE, DESIGN = Example("campaign-file", "[space]"), Example("your-data", "blades")
COMMANDS = [Example("README", "pytest"), Example("benchmarks", "[benchmarks]")]
NAMED = {"problem__solver": "solver.py:simulate", "space__viscosity": [0.001, 0.01]}
SOLVER = {"solver.py": "def simulate(point): ..."}


@pytest.mark.parametrize(
    ("example", "more", "directives"),
    [
        (Example("README", "[cluster]"), {}, ["--cpus-per-task=1"]),
        (
            Example("clusters", "workers_per_task"),
            NAMED,
            ["--array=0-3", "--cpus-per-task=128", "--gres=gpu:4", "--account=my_project"],
        ),
        (Example("clusters", "single_allocation"), NAMED, ["--nodes=4"]),
        (
            Example("point-models", "ranks_per_mesh"),
            NAMED | {"cluster__scheduler": "slurm"},
            ["--nodes=2", "--gres=gpu:4"],
        ),
    ],
    ids=str,
)
def test_settings_for_a_cluster_become_its_directives(desk, example, more, directives):
    desk.write(SOLVER)
    scripts = desk.run(
        ["ogas-submit", str(desk.campaign_file("c.toml", example, **more)), "--dry-run"]
    )
    for directive in directives:
        assert f"#SBATCH {directive}" in scripts


def test_the_design_gives_its_points_in_a_space_of_the_kinds_that_are_shown(desk):
    desk.write(SOLVER | {"points.csv": DESIGN.text})
    whole = read_campaign(desk.campaign_file("c.toml", SPACE))
    assert Space(whole.parameters).dimensions == 12
    kinds = read_campaign(desk.campaign_file("c.toml", SPACE, space__modes__size=2, **NAMED))
    space = Space({n: k for n, k in kinds.parameters.items() if n in DESIGN.text})
    first, _ = map(space.point, read_design(Path("points.csv"), space))
    assert first == {"viscosity": 0.003, "blades": 9, "scheme": "weno", "modes": [0.5, -1]}


@pytest.mark.parametrize("example", COMMANDS, ids=str)
def test_commands_that_cannot_run_in_a_test_name_extras_that_exist(desk, example):
    assert desk.sh(example) == ""
