"""Find the benchmarks by name, run them, and print their rows."""

import argparse
import ast
import importlib
import os
import sys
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
    rows: list[Row] = []
    with stdout_to_stderr():
        for name in [arguments.name] if arguments.name else usual:
            rows += importlib.import_module(f"benchmarks.{name}").run()
    if arguments.json:
        # The hook takes NumPy's scalars; a figure that is not finite becomes null.
        print(msgspec.json.format(msgspec.json.encode(rows, enc_hook=float)).decode())
    else:
        Console().print(table(rows))


if __name__ == "__main__":
    main()
