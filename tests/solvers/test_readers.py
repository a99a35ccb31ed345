"""Output files of every format give the same frame."""

import h5py
import meshio
import numpy as np
import pytest

from tests.solvers.ways import failure, frames, settings

U = np.arange(12.0).reshape(3, 4) / 4
X, Y = np.meshgrid([0, 0.1, 0.5], [-1, 0, 1, 2], indexing="ij")
ROWS = np.stack([X, Y, U, -U], axis=-1).reshape(-1, 4)[np.random.default_rng(0).permutation(12)]
TABLE = "x,y,u,v\n" + "".join(f"{x},{y},{u},{v}\n" for x, y, u, v in ROWS)


def reading(folder, names, fields=("u", "v"), **keys):
    program = {
        "commands": f"cp {' '.join(str(folder / name) for name in names)} .",
        "output": [name.replace("7", "*") for name in names],
        "fields": fields,
        **keys,
    }
    return settings(folder, {f"program.{key}": value for key, value in program.items()})


def test_numpy_and_hdf5_files_read_alike(tmp_path):
    np.save(tmp_path / "both7.npy", [U, -U])
    np.save(tmp_path / "u7.npy", np.asfortranarray(U))
    np.save(tmp_path / "v7.npy", -U[None])
    np.savez(tmp_path / "s7.npz", v=-U, u=U, other=[1])
    with h5py.File(tmp_path / "s7.h5", "w") as file:
        file["flow/velocity"] = np.stack([U, -U], axis=-1)
    for arguments in [
        (["both7.npy"],),
        (["u7.npy", "v7.npy"],),
        (["s7.npz"],),
        (["s7.h5"], ["/flow/velocity.x", "flow/velocity.1"]),
    ]:
        assert np.array_equal(frames(reading(tmp_path, *arguments)), [[U, -U]])
    assert "did you mean other" in failure(reading(tmp_path, ["s7.npz"], ["others"]))


@pytest.mark.parametrize("name", ["s7.npz", "s7.h5"])
@pytest.mark.parametrize(("shape", "field"), [((3, 4), "U.x"), ((2,), "U.x"), ((2, 12, 12), "U.1")])
def test_an_axis_of_the_grid_is_not_taken_for_components(tmp_path, name, shape, field):
    np.savez(tmp_path / "s7.npz", U=np.ones(shape))
    with h5py.File(tmp_path / "s7.h5", "w") as file:
        file["U"] = np.ones(shape)
    assert f"shape {shape}, so it is no vector" in failure(reading(tmp_path, [name], [field]))


def test_one_file_without_a_number_holds_all_times(tmp_path):
    np.savez(tmp_path / "all.npz", u=[U, 2 * U])
    assert np.array_equal(frames(reading(tmp_path, ["all.npz"], ["u"])), [[U], [2 * U]])


@pytest.mark.parametrize("name", ["s7.vtu", "s7.vtk"])
def test_vtk_points_and_cells_are_put_on_their_grid(tmp_path, name):
    points = np.c_[ROWS[:, :2], np.full(12, 0.3)]
    corners = np.lexsort(points.T[::-1]).reshape(3, 4)
    quads = [corners[i : i + 2, j : j + 2].ravel()[[0, 1, 3, 2]] for j in range(3) for i in (0, 1)]
    at_points, in_cells = {"U": np.c_[ROWS[:, 2:], np.zeros(12)]}, {"p": [np.arange(6.0)]}
    meshio.write(tmp_path / name, meshio.Mesh(points, [("quad", quads)], at_points, in_cells))
    assert np.array_equal(frames(reading(tmp_path, [name], ["U.x", "U.y"])), [[U, -U]])
    assert np.array_equal(frames(reading(tmp_path, [name], ["p"])), [[[[0, 2, 4], [1, 3, 5]]]])
    assert "list its components" in failure(reading(tmp_path, [name], ["U"]))
    assert 'no component "U.3"' in failure(reading(tmp_path, [name], ["U.3"]))
    mixed = reading(tmp_path, [name], ["p", "U.x"], mesh=True, coordinates=["x", "y"])
    assert "one is cell data and one point data" in failure(mixed)
    (tmp_path / name).write_text("<html>")
    assert f"not a whole {name[2:]} file" in failure(reading(tmp_path, [name], ["p"]))


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t").upper(),
        "Run 3: u against x and y\n\n" + TABLE.replace("\n", "\n,,,\n"),
        "# " + TABLE.replace(",", "D0   ").replace("xD0   yD0   uD0", "x y u"),
        '"' + TABLE.replace(",", '","').replace("\n", '"\n"')[:-1],
        TABLE.replace("\n", "\n[m],[m],m/s,1/s\n", 1),
        TABLE.replace("-", "−"),
        TABLE.replace(",", " ").replace(" 0.0 -0.0", " 0.1-100 -0.1-100"),
    ],
    ids=["clean", "windows", "comma", "tabs", "title", "fortran", "quoted", "units", "−", "tiny"],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "s7.csv").write_bytes(text.encode())
    assert np.array_equal(frames(reading(tmp_path, ["s7.csv"], coordinates=["x", "y"])), [[U, -U]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TABLE.rsplit("\n", 2)[0], "do not fill a rectilinear grid"),
        (TABLE.replace(".", ","), "do not match the 4 columns"),
        (TABLE + "\n#DIV/0!,1,2,3", 'line 15, x: "#DIV/0!" is not a number; write plain'),
        (TABLE + "1,2,3", "line 14, v: a value is missing"),
        ("x,y,u,v\n****,****,****,****", "widen the program's format"),
        (TABLE + "nan,1,2,3", "a coordinate is not finite"),
        ("x,y,u,v\n", "no rows under line 1"),
        ("", "it is empty"),
        (TABLE.replace("x,y", "a,b"), "names the columns x, y"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, text, words):
    (tmp_path / "s7.csv").write_text(text)
    assert words in failure(reading(tmp_path, ["s7.csv"], coordinates=["x", "y"]))


@pytest.mark.parametrize("command", ["./run", "sh run"])
def test_a_script_saved_on_windows_runs_and_other_files_keep_their_line_ends(tmp_path, command):
    (case := tmp_path / "case").mkdir()
    (case / "run").write_bytes(
        b"\xef\xbb\xbf#!/bin/sh\r\necho u > o0.csv\r\nwc -c <in >>o0.csv\r\n"
    )
    (case / "run").chmod(0o755)
    (case / "in").write_bytes(b"{{ a }}\r\n")
    keys = {"case": "case", "commands": command, "output": "o*.csv", "fields": "u"}
    campaign = settings(tmp_path, {f"program.{key}": value for key, value in keys.items()})
    assert np.array_equal(frames(campaign), [[[len("0.5\r\n")]]])
