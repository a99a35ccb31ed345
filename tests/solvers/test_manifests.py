"""Columns of text in the table that `ogas import` takes."""

import pytest

from ogas_hpc.config.program import ProgramSettings
from ogas_hpc.domain import CampaignError, Choice
from ogas_hpc.solvers.importing import import_meshes

SETTINGS = ProgramSettings.model_construct(mesh=True, fields=["p"], coordinates=["x"])


def imported(folder, texts, parameters=()):
    (folder / "flow.csv").write_text("x,p\n0,1\n1,2\n")
    (folder / "runs.csv").write_text("file,body\n" + "".join(f"flow.csv,{t}\n" for t in texts))
    problem = import_meshes([folder / "runs.csv"], [], folder / "a.zarr", SETTINGS, parameters, str)
    return problem.space.parameters["body"]


def test_a_choice_in_another_letter_case_is_the_same_choice(tmp_path):
    assert imported(tmp_path, ["coupe", "Coupe", "van"]) == Choice(("coupe", "van"))


def test_notes_become_a_parameter_only_when_asked_for(tmp_path):
    notes = ["checked", "noisy", "rerun"]
    with pytest.raises(CampaignError, match="another text for each run"):
        imported(tmp_path, notes)
    assert imported(tmp_path, notes, ["body"]) == Choice(tuple(notes))


def test_a_table_without_runs_is_refused(tmp_path):
    with pytest.raises(CampaignError, match="a header but no runs"):
        imported(tmp_path, [])
