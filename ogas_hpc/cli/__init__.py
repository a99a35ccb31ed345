"""The commands. Each is the function `command` of one module, imported only when it runs."""

import atexit
import gc
import sys
from importlib import import_module

import typer

COMMANDS = {
    "init": "Write a starter campaign and solver.",
    "client": "Write the C and Fortran client, to build with your solver.",
    "doctor": "Check with tiny jobs that a campaign could run, and project its cost.",
    "status": "Show how a campaign is doing.",
    "simulations": "List the training simulations.",
    "logs": "Show the jobs' logs.",
    "cancel": "Take a checkpoint and end every job.",
    "evaluate": "Show the surrogate's error on held-out simulations.",
    "report": "Write a page on how good the surrogate is, and why.",
    "predict": "Write the surrogate's fields, rollouts and bands.",
    "export": "Write the surrogate as one file that needs only torch, or ONNX.",
    "import": "Copy existing HDF5, Zarr or VTK runs into an archive.",
    "compare": "Compare samplers or settings over several seeds.",
}


def ogas() -> None:
    app = _app()
    app.callback(help="Look after campaigns; ogas-submit starts them.")(lambda: None)
    for name, summary in COMMANDS.items():
        command = import_module(f"{__name__}.{name}").command if name in sys.argv[1:2] else _listed
        app.command(name, help=command.__doc__, short_help=summary)(command)
    if sys.argv[1:2] == ["submit"]:
        print("Submitting is a command of its own: write ogas-submit", file=sys.stderr)
        sys.exit(2)
    _run(app)


def ogas_submit() -> None:
    app = _app()
    app.command(no_args_is_help=True)(import_module(f"{__name__}.submit").command)
    _run(app)


def _listed() -> None:
    raise typer.BadParameter("the command's name must come first")


def _app() -> typer.Typer:
    # Searching new modules for garbage, and again at exit, would take a fifth of a brief command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    return typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def _run(app: typer.Typer) -> None:
    try:
        app()
    except Exception as error:
        from ogas_hpc.domain import CampaignError  # Not above: it would slow --help down.

        if isinstance(error, OSError) and error.filename:
            fix = "check the path, its permissions and the room on its disk"
            error = CampaignError(str(error.strerror), fix, file=error.filename)
        if not isinstance(error, CampaignError):
            raise
        sys.exit(str(error))
