"""What a page is made of. All text in these records is plain, and the template escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from markupsafe import Markup

Tone: TypeAlias = Literal["good", "note", "warn", "bad"]


@dataclass(frozen=True)
class Finding:
    """A line of the verdict: what is so, and what to do about it."""

    tone: Tone
    fact: str
    advice: str = ""


@dataclass(frozen=True)
class Chart:
    svg: Markup
    title: str
    caption: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    wide: bool = False
    folded: bool = False


@dataclass(frozen=True)
class Excerpt:
    """A piece of a log, folded away."""

    title: str
    text: str


@dataclass
class Section:
    anchor: str
    title: str
    text: str = ""
    """What the section shows, or why it has nothing to show."""
    finding: Finding | None = None
    blocks: list[Chart | Table] = field(default_factory=list)
    excerpts: list[Excerpt] = field(default_factory=list)
