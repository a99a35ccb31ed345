"""The `[program]` table."""

import shlex
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ogas_hpc.config.base import Settings, Whole, refusal

PROGRAM = "program"
"""The value of `problem.solver` that stands for this table."""
VOLUME = "volume"
"""The field that weights a mesh's points, unless another is named."""
_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1", "&>"}


def _words(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise refusal(f"{command!r} is not a command: {error}", "close its quotes") from None
    if not words or "\0" in command:
        raise refusal(f"{command!r} is not a command", "write a program and its arguments")
    if operators := _OPERATORS.intersection(words):
        raise refusal(
            f"{command!r} has {min(operators)}, and no shell reads it",
            'list the commands one by one, or put them in a script and run "sh script.sh"',
        )
    return command


def _pattern(output: str) -> str:
    if output.startswith("/") or ".." in output.split("/") or not output.strip("./"):
        raise refusal(f"{output!r} is not inside the case", 'write a path such as "out/u_*.npy"')
    if output.count("*") + output.count("{time}") > 1:
        raise refusal(f"{output!r} has several numbers", "write one * or one {time}")
    return output


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Command = Annotated[str, AfterValidator(_words)]


class ProgramSettings(Settings):
    commands: Annotated[list[Command], BeforeValidator(_listed)] = Field(default_factory=list)
    """Run in turn, without a shell, in a fresh copy of the case. `{{ name }}` is a parameter's
    value, `{{ folder }}` the campaign file's folder and `{{ cpus }}` the worker's cores."""
    case: str | None = None
    """The folder to copy for each simulation. `{{ name }}` in its text files is replaced too."""
    output: Annotated[list[Annotated[str, AfterValidator(_pattern)]], BeforeValidator(_listed)] = (
        Field(default_factory=list)
    )
    """The files of one frame, with `*` for its number or `{time}` for its time. Leave it out for a
    program that sends its frames through the C or Fortran client."""
    fields: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    """What to read from them: datasets, columns or fields. `U.x` is a vector's component."""
    coordinates: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    """The columns of a CSV file that place each row on the grid, or the fields that place each
    point of a mesh. A VTK file has `x`, `y` and `z`."""
    mesh: bool = False
    """The points form no grid. Each field is then a list of values, one for each point."""
    weights: str | None = None
    """On a mesh: the field of volumes or areas. By default `volume`, if there is one; for a VTK
    file it is worked out from the cells."""
    features: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    """On a mesh: fields that are inputs, such as the distance to the wall."""
    regions: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    """On a mesh: fields that are not zero in a region of that name."""
    environment: dict[str, str] = Field(default_factory=dict)
    """Variables for the commands."""
    scratch: str | None = None
    """Where cases run, on the solver's node. `$NAME` is expanded there. By default `$TMPDIR`."""
    keep_failed: Whole = 5
    """Failed cases to keep, under `failed/` in the campaign's directory."""

    @property
    def mesh_fields(self) -> list[str]:
        """Those that must be there to describe the mesh."""
        named = [*self.coordinates, *self.features, *self.regions, self.weights]
        return [name for name in named if name and self.mesh]

    @model_validator(mode="after")
    def _mesh_is_placed(self) -> Self:
        if self.mesh and not 1 <= len(self.coordinates) <= 3:
            raise refusal("a mesh needs 1 to 3 coordinates", 'add coordinates = ["x", "y"]')
        if not self.mesh and (self.weights or self.features or self.regions):
            raise refusal("weights, features and regions belong to a mesh", "add mesh = true")
        return self

    @model_validator(mode="after")
    def _output_is_named(self) -> Self:
        if bool(self.output) != bool(self.fields):
            fix = 'give both, as in output = "u_*.npy" and fields = ["u"], or neither'
            raise refusal("output and fields go together", fix)
        if len({("*" in each, "{time}" in each) for each in self.output}) > 1:
            raise refusal("the output files are numbered in different ways", "number all alike")
        if len(set(self.fields)) < len(self.fields):
            raise refusal("a field is listed twice", "list each once")
        return self
