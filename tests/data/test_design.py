import numpy as np
import pytest

from ogas_hpc.cli.simulations import COLUMNS, _print_csv
from ogas_hpc.config import table
from ogas_hpc.config.design import read_design
from ogas_hpc.domain import CampaignError, Choice, Integer, Real, Space

SPACE = Space(
    {"viscosity": Real(0.003, 0.008), "blades": Integer(3, 9), "scheme": Choice(("weno", "-a"))}
)
POINTS = [
    {"viscosity": 0.003, "blades": 9, "scheme": "weno"},
    {"viscosity": 0.0071, "blades": 4, "scheme": "-a"},
]
CLEAN = "viscosity,blades,scheme\n0.003,9,weno\n0.0071,4,-a\n"
WIDE = Space({"speed": Real(0, 5000), "n": Integer(0, 9)})


@pytest.fixture
def read(tmp_path):
    def read(text, space=SPACE):
        file = tmp_path / "points.csv"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return [space.point(unit) for unit in read_design(file, space)]

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Study of viscosity,,\n,,\n\n" + CLEAN.replace("weno\n", "weno\n,,\n# next\n") + ",,\n",
        ',Scheme , VISCOSITY,Blades,note\n1,WENO,3E-03,9.0,"a,\nb"\n2,\'-a,"0.0071", 4\n',
        "viscosity,blades,scheme,\n0.3%,9,weno,\n.0071,+4,-a,\n",
        "viscosity,blades,scheme,note\n0.003,9,weno,café\n0.0071,4,-a,\n".encode("cp1252"),
    ],
)
def test_a_file_as_people_save_it_gives_the_typed_values_exactly(read, text):
    assert read(text) == POINTS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no row names the columns"),
        ("0.003,9,weno\n", "no row names the columns"),
        (CLEAN.splitlines()[0], "no points"),
        (CLEAN.replace("viscosity", "viscosty"), 'no column "viscosity"'),
        (CLEAN.replace("scheme", "scheme,Blades"), '2 columns "blades"'),
        (CLEAN.replace("0.0071", "0.01"), "line 3, viscosity.*outside the range"),
        (CLEAN.replace("0.0071", "nan"), "line 3, viscosity.*not a number"),
        (CLEAN.replace("0.0071", "0,0071"), "line 3 has 4 cells"),
        (CLEAN.replace(",4,", ",4.5,"), "line 3, blades.*not a whole number"),
        (CLEAN.replace(",4,", ",,"), "line 3 has no value for blades"),
        (CLEAN.replace("weno", "wenno"), "line 2, scheme.*did you mean weno"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, text, words):
    with pytest.raises(CampaignError, match=f"(?s)points.csv.*{words}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "speeds"),
    [
        ("speed,n\n1.234,1\n", [1.234]),
        ("speed;n\n1.234;1\n2,5;1\n", [1234, 2.5]),
        ('speed,n\n"1,234",1\n2.5,1\n', [1234, 2.5]),
        ("speed;n\n7,125;1\n", [7.125]),
        ("speed;n\n1\u202f234,5;1\n", [1234.5]),
    ],
)
def test_other_cells_or_the_range_tell_a_decimal_mark_from_thousands(read, text, speeds):
    assert [point["speed"] for point in read(text, WIDE)] == speeds


def test_a_number_with_two_meanings_is_refused(read):
    with pytest.raises(CampaignError, match=r"may be 1234 or 1\.234"):
        read("speed;n\n1,234;1\n", WIDE)


def test_accents_match_however_they_are_composed(read):
    assert read("a\ne\u0301\n", Space({"a": Choice(("é", "e"))})) == [{"a": "é"}]


def test_a_lone_column_may_have_decimal_commas(read):
    assert read("a\n0,5\n0,25\n", Space({"a": Real(0, 1)})) == [{"a": 0.5}, {"a": 0.25}]


def test_a_file_that_is_too_large_is_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 20)
    with pytest.raises(CampaignError, match="larger than"):
        read(CLEAN)


def test_the_csv_of_ogas_simulations_reads_back_exactly(read, capsys):
    space = Space(
        {
            "step": Real(1e-3, 10, log=True),
            "a": Real(-1, 1, size=2),
            "A": Integer(-3, 3),
            "wall": Choice((True, False)),
            "rule": Choice(("=1", "a;b", 2.5)),
        }
    )
    points = [space.point(unit) for unit in np.random.default_rng(0).random((200, 6))]
    row = dict.fromkeys(COLUMNS, 7) | {"detail": 'Traceback:\n  "x"; y, z'}
    _print_csv(((row, point) for point in points), space)
    assert read(capsys.readouterr().out, space) == points
