"""`ogas export`"""

from pathlib import Path
from typing import Annotated

import typer

from ogas_hpc.cli.common import Directory, print_columns, shown
from ogas_hpc.cli.trained import Steps, open_surrogate
from ogas_hpc.domain import CampaignError

USUAL_LEVEL = 0.9


def command(
    path: Directory,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .pt2 or .onnx file. [default: DIR/surrogate.pt2]",
        ),
    ] = None,
    level: Annotated[
        float | None, typer.Option(help="The band's level. [default: 0.9, if calibrated]")
    ] = None,
    steps: Steps = None,
) -> None:
    """Write the newest surrogate, with its normalisation and band, as one file."""
    file = output or path / "surrogate.pt2"
    if file.suffix.lower() not in (".pt2", ".onnx"):
        raise CampaignError("its kind is not known", "end its name in .pt2 or .onnx", file=file)
    surrogate = open_surrogate(path, steps)

    from ogas_hpc.shipping.export import export
    from ogas_hpc.surrogates.bands import Bander, Wish

    if level is not None:
        Bander(surrogate, Wish(level, steps=steps))  # It refuses what cannot be given.
    level = level or USUAL_LEVEL
    about = export(surrogate, file, level, steps)
    print(f"Wrote {shown(file.absolute())}, from step {surrogate.step:,}")
    shapes = [f"{name} ({', '.join(map(str, shape))})" for name, shape in about["inputs"].items()]
    calibration = surrogate.calibration
    band = "none: the surrogate is not calibrated"
    if calibration:
        band = calibration.shortfall(level, steps=steps) or f"holds the whole field at {level:g}"
    rows = [
        ("inputs", ", ".join(shapes)),
        ("parameters", ", ".join(each["name"] for each in about["parameters"]) or "none"),
        ("outputs", ", ".join(about["outputs"])),
        ("band", band),
    ]
    print_columns(rows, indent="  ")
