"""`ogas doctor`"""

import sys
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import Annotated

import msgspec
import typer

from ogas_hpc.cli.common import AsJson, Overrides, deferred_interrupts
from ogas_hpc.config import read_campaign
from ogas_hpc.coordinator.admission import admit
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.doctor import Cost, Finding, examine


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The campaign file.")],
    overrides: Overrides = None,
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Where your campaigns will be kept.")
    ] = Path("runs"),
    timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="For all checks, queueing included.")
    ] = 600,
    as_json: AsJson = False,
) -> None:
    """Try each role's resources and set-up in a tiny job, and project the campaign's cost."""
    campaign = admit(with_lists(read_campaign(file, overrides or []))[0], file)
    where = "on Slurm" if campaign.cluster.scheduler == "slurm" else "on this machine"
    print(f"Running a tiny job for each role {where}, for up to {timeout} s.", file=sys.stderr)
    with deferred_interrupts() as interrupted:
        findings = examine(campaign, folder, timeout, interrupted)
    failures = sum(finding.outcome == "failed" for finding in findings)
    cost = next((finding.cost for finding in findings if finding.cost), None)
    if as_json:
        checks = [
            {k: v for k, v in msgspec.to_builtins(f).items() if k != "cost"} for f in findings
        ]
        print(msgspec.json.encode({"ok": not failures, "checks": checks, "cost": cost}).decode())
    else:
        _print(findings, cost)
        print(f"{failures} of {len(findings)} checks failed." if failures else "Ready to submit.")
    raise typer.Exit(1 if failures else 0)


def _print(findings: Sequence[Finding], cost: Cost | None) -> None:
    several = any(finding.node for finding in findings)
    for found in findings:
        task = f"trainer {found.node}" if several and found.role == "trainer" else found.role
        first, *rest = found.detail.splitlines() or [""]
        print(f"{found.outcome:8} {task:11} {found.check:11} {first}")
        for line in [*rest, *[f"fix: {found.fix}"] * bool(found.fix)]:
            print(indent(line, " " * 9))
    if cost:
        gpus = f" and {_amount(cost.gpu_hours)} GPU hours" if cost.gpu_hours else ""
        print(
            f"\nAt this pace, {cost.simulations:,} simulations take {_amount(cost.hours)} hours."
            f" All jobs together cost {_amount(cost.cpu_hours)} CPU hours{gpus},"
            " or more if training is the slower side."
        )


def _amount(hours: float) -> str:
    if hours < 0.01:
        return "under 0.01"
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
