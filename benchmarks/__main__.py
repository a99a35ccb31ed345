"""Find the benchmarks by name, run them, and print their rows."""

import argparse
import ast
import importlib
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from benchmarks.rows import Row


def discover() -> dict[str, bool]:
    """Each module with a `run`, and whether it says `LONG = True`.

    Sources are parsed, not imported: a baseline may be heavy, or not installed.
    """
    found = {}
    for file in sorted(Path(__file__).parent.glob("[!_]*.py")):
        body = ast.parse(file.read_bytes()).body
        if any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in body):
            found[file.stem] = any(ast.unparse(node) == "LONG = True" for node in body)
    return found


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep what a benchmark or its child processes print out of the results."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def run_apart(names: list[str]) -> tuple[list[Row], list[str]]:
    """Give each a process: none then inherits another's threads or cores, or is lost with it."""
    rows, failed = [], []
    for name in names:
        began = time.monotonic()
        command = [sys.executable, "-m", "benchmarks", name, "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        if done.returncode:
            failed.append(name)
            continue
        for row in msgspec.json.decode(done.stdout):
            rows.append(Row(**{k: math.nan if v is None else v for k, v in row.items()}))
    return rows, failed


def table(rows: list[Row]) -> Table:
    numbers = [Column(title, justify="right") for title in ("ours", "baseline", "ratio", "target")]
    result = Table("name", "unit", *numbers, "met")
    for row in rows:
        figures = [f"{value:.4g}" for value in (row.ours, row.baseline, row.ratio, row.target)]
        met = "[green]yes" if row.ratio >= row.target else "[red]no"
        result.add_row(Text(row.name), Text(row.unit), *figures, met)
    return result


def main() -> None:
    found = discover()
    usual = [name for name, long in found.items() if not long]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=found, help=f"default: {', '.join(usual)}")
    parser.add_argument("--json", action="store_true", help="print the rows as a JSON list")
    arguments = parser.parse_args()
    if arguments.name:
        with stdout_to_stderr():
            rows, failed = importlib.import_module(f"benchmarks.{arguments.name}").run(), []
    else:
        rows, failed = run_apart(usual)
    if arguments.json:
        # The hook takes NumPy's scalars; a figure that is not finite becomes null.
        print(msgspec.json.format(msgspec.json.encode(rows, enc_hook=float)).decode())
    else:
        Console().print(table(rows))
    if failed:
        sys.exit(f"These failed, and have no rows: {', '.join(failed)}")


if __name__ == "__main__":
    main()
