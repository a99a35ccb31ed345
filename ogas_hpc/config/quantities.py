"""The `[quantities.NAME]` tables."""

from typing import Any, Literal, get_args

from pydantic import model_validator

from ogas_hpc.config.base import Reference, Settings, Share, Whole, refusal

Kind = Literal["drag", "lift", "moment", "flux", "total", "function"]

_SURFACE = {"pressure", "shear", "normal", "outward"}
_TAKES = {
    "drag": _SURFACE | {"direction"},
    "lift": _SURFACE | {"direction"},
    "moment": _SURFACE | {"direction", "about"},
    "flux": {"velocity", "field", "normal", "axis", "at"},
    "total": {"field"},
    "function": {"function"},
}
_NEEDS = {
    "drag": ("pressure", "shear"),
    "lift": ("pressure", "shear"),
    "moment": ("pressure", "shear"),
    "flux": ("velocity",),
    "total": ("field",),
    "function": ("function",),
}


class QuantitySettings(Settings):
    kind: Kind
    """`drag`, `lift`, `moment`, `flux`, `total` or `function`. By default, the table's name."""
    region: str | None = None
    """Meshes: the region to integrate over. By default, all of the mesh."""
    area: str | None = None
    """Meshes: the feature with the length or area of surface that each point stands for. By
    default, the frames' weights."""
    scale: float | Reference = 1.0
    """A factor, or "file.py:function" of the point, such as makes a force a coefficient."""
    field: str | None = None
    """The field to total, or that a flux carries."""
    function: Reference | None = None
    """Your own density to integrate, "file.py:function"."""
    pressure: str | None = None
    """Forces and moments: the field of pressure."""
    shear: list[str] | None = None
    """Forces and moments: the fields of the viscous force on a unit of surface, one an axis."""
    normal: str = "normal"
    """Meshes: the feature with the unit normal. A flux counts along it."""
    outward: bool | None = None
    """Forces and moments: whether it points out of the body. By default the mesh's points with no
    area, which lie in the fluid, tell. A mesh of the surface alone needs it."""
    direction: list[float] | Reference | None = None
    """A force's direction or a 3D moment's axis, or "file.py:function" of the point. By default
    the first axis for drag, the second for lift and the third for a moment."""
    about: list[float] | Reference | None = None
    """A moment's centre, or "file.py:function" of the point. By default, the origin."""
    velocity: list[str] | None = None
    """A flux: the fields of velocity, one for each axis."""
    axis: Whole = 0
    """A flux on a grid: the axis that the section is normal to."""
    at: Share = 0.5
    """A flux on a grid: where the section lies, as a share of that axis."""

    @property
    def needs_side(self) -> bool:
        """Whether the mesh must show which way its normals point."""
        return bool(self.pressure) and self.outward is None

    @model_validator(mode="before")
    @classmethod
    def _has_a_kind(cls, given: Any) -> Any:
        if isinstance(given, dict) and "kind" not in given:
            kinds = ", ".join(get_args(Kind))
            raise refusal("its name does not say what it is", f"give a kind, one of {kinds}")
        return given

    @model_validator(mode="after")
    def _fits_its_kind(self) -> "QuantitySettings":
        needs = _NEEDS[self.kind]
        if not any(getattr(self, key) for key in needs):
            raise refusal(f"a {self.kind} has nothing to integrate", f"give {' or '.join(needs)}")
        for key in sorted(set().union(*_TAKES.values()) - _TAKES[self.kind]):
            if getattr(self, key) != QuantitySettings.model_fields[key].default:
                raise refusal(f"{key} means nothing to a {self.kind}", "leave it out")
        if isinstance(self.direction, list) and not any(self.direction):
            raise refusal("direction is zero", "give a vector such as [1, 0]")
        return self


def with_kinds(tables: Any) -> Any:
    """Give each table the kind that its name or its keys imply."""
    if not isinstance(tables, dict):
        return tables
    return {
        name: _implied(name, table) | table if isinstance(table, dict) else table
        for name, table in tables.items()
    }


def _implied(name: str, table: dict[str, Any]) -> dict[str, str]:
    if "function" in table:
        return {"kind": "function"}
    if name.lower() in get_args(Kind):
        return {"kind": name.lower()}
    if "velocity" in table:
        return {"kind": "flux"}
    return {"kind": "total"} if "field" in table else {}
