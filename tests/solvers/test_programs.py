"""Unmodified programs: their cases, their files and their ends."""

import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.domain import CampaignError
from ogas_hpc.solvers import check_solver, load_solver
from tests.solvers.ways import JOBS, built_job, failure, frames, needs, settings

CSV = {"program.output": "u_*.csv", "program.fields": "u"}


def script(folder, text, keys=(), arguments="{{ a }}"):
    (folder / "case").mkdir(exist_ok=True)
    (folder / "case/run.sh").write_text(f'put() {{ printf "u\\n$2\\n" > u_$1.csv; }}\n{text}')
    program = {"program.case": "case", "program.commands": f"sh run.sh {arguments}"}
    return settings(folder, {**CSV, **program, **dict(keys)})


def values(found):
    return [frame.values.ravel().tolist() for frame in found]


def test_files_come_in_the_order_of_their_numbers_and_scratch_is_cleaned(tmp_path, scratch):
    keys = {"program.output": "u_{time}.csv"}
    campaign = script(tmp_path, "put 9.5 $1; put 10 {{v[1]}}; put 1.05e1 '{{ n }}'", keys)
    (tmp_path / "case/u_11.csv").write_text("u\n7\n")  # Left by a run by hand.
    found = frames(campaign, v=[1.0, 1e-3], n=3)
    assert np.allclose(values(found), [[0.5], [1e-3], [3]])
    assert [frame.time for frame in found] == [9.5, 10, 10.5]
    assert not list(Path(scratch).iterdir())


def test_frames_stream_while_the_program_runs_and_never_half_written(tmp_path):
    text = f"""
        put 0 '0\\n0'
        exec 3> u_1.csv; printf 'u\\n1\\n' >&3
        put 2 '2\\n2'
        until [ -e {tmp_path}/taken ]; do sleep 0.05; done
        sleep 0.3; echo 1 >&3; exec 3>&-
    """
    steps = load_solver(script(tmp_path, text))([{"a": 0}])
    first = next(steps)
    (tmp_path / "taken").touch()
    assert values([*first, *(frame for (frame,) in steps)]) == [[0, 0], [1, 1], [2, 2]]


def test_a_file_that_changes_after_it_was_read_fails_the_simulation(tmp_path):
    text = f"put 0 0; put 1 1; until [ -e {tmp_path}/taken ]; do sleep 0.05; done; put 0 10"
    steps = load_solver(script(tmp_path, text))([{"a": 0}])
    next(steps)
    (tmp_path / "taken").touch()
    with pytest.raises(Exception, match=r"u_0\.csv changed after it was read"):
        list(steps)


def test_a_steady_programs_last_file_is_its_result(tmp_path):
    campaign = script(tmp_path, "put 1 nan; put 2 4", {"problem.kind": "steady"})
    assert values(frames(campaign)) == [[4]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("put 0 1; exit 3", "crashed: `sh run.sh 0.5` exited with 3"),
        ("kill -SEGV $$", "crashed: `sh run.sh 0.5` was killed by SIGSEGV"),
        ("kill -KILL $$", "lost:"),
        ("put 0 1; put 1 nan", "diverged: frame 1"),
        ("put 0 1; put 1 '1\\n2'", "shape: frame 1"),
        ("put 0 '*****'", "u_0.csv cannot be read"),
        ("true", "no file that matches u_*.csv"),
    ],
)
def test_each_end_of_a_program_is_named(tmp_path, text, words):
    assert words in failure(script(tmp_path, text))


def test_a_value_is_one_argument_and_no_shell_reads_it(tmp_path):
    nasty = f"a b'; touch {tmp_path}/ran; $(touch {tmp_path}/ran) {{{{ a }}}}"
    text = f'printf %s "$2" > {tmp_path}/got; put 0 $#'
    campaign = script(tmp_path, text, {"space.s.choices": [nasty, "x"]}, "{{ a }} -s={{ s }}")
    check_solver(campaign)
    assert values(frames(campaign, s=nasty)) == [[2]]
    assert (tmp_path / "got").read_text() == f"-s={nasty}"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("echo {{ s }}", {"space.s.choices": ["x", "$(y)"]}, "for code"),
        (
            "",
            {"space.s.choices": ["x", "y;z"], "program.commands": "bash -ec 'f {{s}}'"},
            "for code",
        ),
        ("echo {{ rate }}", {"space.rates": [0, 1]}, "did you mean rates"),
        ("", {"space.b": [0, 1]}, "never told"),
        ("", {"program.case": "gone"}, "No such file"),
        ("", {"program.commands": "./solver {{ a }}"}, "no program ./solver"),
        ("", {"program.commands": "sh run.sh {{ a }} > log"}, "no shell reads it"),
        ("", {"program.output": "u.csv"}, "is one frame"),
        ("", {"program.scratch": "/no/such/$FOLDER"}, "no folder can be made"),
        ("", {"problem.units.U": "m"}, "did you mean u"),
        ("", {"program.output": "u_*.xlsx"}, "no reader"),
        ("", {"program.output": "../u_*.csv"}, "not inside the case"),
        ("", {"program.output": "u_*.vtu"}, "ogas-hpc[vtk]"),
    ],
)
def test_a_program_that_cannot_work_is_refused_unrun(tmp_path, monkeypatch, text, keys, words):
    monkeypatch.setitem(sys.modules, "meshio", None)
    with pytest.raises(CampaignError) as refused:
        check_solver(script(tmp_path, text, keys))
    assert words in str(refused.value)


def test_without_an_mpi_of_their_own_programs_are_not_given_ours(tmp_path, monkeypatch, capfd):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to(shutil.which("sh"))
    monkeypatch.setenv("PATH", f"{os.get_exec_path()[0]}:{tmp_path}/bin")
    assert "exited with 127" in failure(script(tmp_path, "python -V && mpiexec --version"))
    printed = capfd.readouterr()
    assert "Python" in printed.out and "own MPI is not on the PATH" in printed.err


@pytest.mark.slow
@needs("mpiexec.openmpi")
def test_a_wrappers_ranks_that_ignore_sigterm_are_gone_once_it_is_closed(tmp_path):
    stubborn = f"trap '' TERM; echo \\$\\$ >> {tmp_path}/pids; while :; do sleep 0.2; done"
    text = f"""
        touch {tmp_path}/pids
        (setsid sh -c "{stubborn}" &)
        mpiexec -n 2 sh -c "{stubborn}" &
        until [ $(wc -l < {tmp_path}/pids) = 3 ]; do sleep 0.05; done
        put 0 0; put 1 1; wait
    """
    with closing(load_solver(script(tmp_path, text))([{"a": 0}])) as steps:
        next(steps)
        started = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
    assert [each for each in started if each.is_running() and each.status() != "zombie"] == []


@pytest.mark.slow
@needs("icoFoam")
def test_icofoam_at_re_100_agrees_with_ghia():
    campaign = read_campaign(JOBS / "cavity/campaign.toml")
    check_solver(campaign)
    found = frames(campaign, viscosity=0.01, lid_speed=1.0)
    assert [frame.time for frame in found] == [step / 2 for step in range(1, 21)]
    assert (found[-1].fields, found[-1].values.shape) == (("U.x", "U.y", "p"), (3, 32, 32))
    centre_line = found[-1].values[0, 15:17].mean(axis=0)
    assert centre_line.min() == pytest.approx(-0.2109, rel=0.03)
    assert centre_line[-1] > 0.8  # The lid is at the end of the second axis.


@pytest.mark.slow
@needs("icoFoam")
def test_openfoams_formats_and_a_renumbered_graded_mesh_read_alike(tmp_path):
    file = built_job("cavity", tmp_path)
    mesh, control = tmp_path / "case/system/blockMeshDict", tmp_path / "case/system/controlDict"
    graded = "(3 2 1) simpleGrading (5 2 1)"
    mesh.write_text(mesh.read_text().replace("(32 32 1) simpleGrading (1 1 1)", graded))
    plain, found = control.read_text().replace("endTime 10", "endTime 1"), []
    renumbered = 'program.commands=["blockMesh", "renumberMesh -overwrite", "icoFoam"]'
    for line, overrides in [
        ("", []),
        ("writeFormat binary;", [renumbered]),
        ("writeCompression on;", ['program.output=["{time}/U.gz", "{time}/p.gz"]']),
    ]:
        control.write_text(plain + line)
        campaign = read_campaign(file, overrides)
        found.append(np.array(frames(campaign, viscosity=0.05, lid_speed=1))[-2:, :2])
    assert found[0].shape == (2, 2, 3, 2)
    assert np.allclose(found[1:], found[0], atol=1e-4)


@pytest.mark.parametrize(("last", "kept"), [(310, 4), (400, 5)])
def test_a_last_dump_that_cuts_an_even_series_short_is_no_frame(tmp_path, last, kept):
    campaign = script(tmp_path, f"for n in 0 100 200 300 {last}; do put $n $1; done")
    assert len(frames(campaign)) == kept


def test_a_table_on_a_plane_is_not_flattened(tmp_path):
    table = "x,y,u\\n" + "".join(f"{x},{y},1\\n" for x in range(3) for y in range(2))
    text = f"printf '{table}' > u_$1.csv"
    assert "set program.coordinates" in failure(script(tmp_path, text))
    found = frames(script(tmp_path, text, {"program.coordinates": ["x", "y"]}))
    assert found[0].values.shape == (1, 3, 2)
