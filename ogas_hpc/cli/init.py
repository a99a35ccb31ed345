"""`ogas init`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from ogas_hpc.cli.common import shown
from ogas_hpc.config.layers import TEMPLATES, is_path, site_layer
from ogas_hpc.domain import CampaignError


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write.")] = Path(),
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run on Slurm with this site profile, or profile file."),
    ] = None,
) -> None:
    """Write campaign.toml and solver.py, which run as they are. Nothing is overwritten."""
    texts = {
        folder / name: (TEMPLATES / "starter" / name).read_text(encoding="utf-8")
        for name in ("campaign.toml", "solver.py")
    }
    campaign, solver = texts
    if site:
        texts[campaign] = _on_site(texts[campaign], site)
    for file in texts:
        if file.exists() or file.is_symlink():
            raise CampaignError("it already exists", "give another folder", file=file)
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    print(f"Wrote {campaign} and {solver}. Run them with: ogas-submit {shown(campaign)} --wait")


def _on_site(campaign: str, site: str) -> str:
    site_layer(site)  # It must exist.
    name = json.dumps(str(Path(site).absolute()) if is_path(site) else site, ensure_ascii=False)
    lines = f'site = {name}\nscheduler = "slurm"\n# account = "your-project"\n# time = "30min"'
    return campaign.replace('scheduler = "local"    # or "slurm"', lines)
