import pytest

from ogas_hpc.config import read_campaign

KDV = '[problem]\nsolver = "kdv1d"\n'


@pytest.fixture
def read(tmp_path):
    """Read a campaign: top-level keys, then [problem], then more tables."""

    def read(tables="", *overrides, top="", problem=KDV):
        file = tmp_path / "flame.toml"
        file.write_text(f"{top}\n{problem}\n{tables}", encoding="utf-8")
        return read_campaign(file, overrides)

    return read
