"""`ogas client`"""

from pathlib import Path
from typing import Annotated

import typer

from ogas_hpc.config.layers import TEMPLATES
from ogas_hpc.domain import CampaignError


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write.")] = Path(),
) -> None:
    """Write ogas.c, ogas.h and ogas_mod.f90, to build with your solver. Nothing is overwritten."""
    texts = {folder / file.name: file.read_bytes() for file in (TEMPLATES / "client").iterdir()}
    for file, text in texts.items():
        if file.exists() and file.read_bytes() != text:
            cause = "it already exists, and differs from this version's"
            raise CampaignError(cause, "remove it, or give another folder", file=file)
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        file.write_bytes(text)
    print(f"Wrote {', '.join(map(str, sorted(texts)))}. Build with one of:")
    print("  cc solver.c ogas.c\n  cc -c ogas.c && gfortran ogas_mod.f90 solver.f90 ogas.o")
