"""What an author asks for: by flags, in Python, or in a suite's ``tables`` and ``figures``."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

CONTROL = "control"
TABLE_SUFFIXES = {"latex": ".tex", "markdown": ".md"}
FIGURE_SUFFIXES = (".pdf", ".svg", ".png")

_Saved = Literal["curves", "degree", "homophily"]
_OfPages = Literal[
    "components", "cost", "gains", "family-gains", "gain-against-homophily", "timing"
]
_Kind = Literal["sweep", _Saved, _OfPages]
SAVED_FIGURES, PAGE_FIGURES = get_args(_Saved), get_args(_OfPages)

_SHOWN = {
    "sweep": ("test_score", "val_score"),
    "curves": ("val_score", "val_loss", "train_loss"),
    "degree": ("test_score",),
    "homophily": ("test_score",),
}


def _listed(given: Any) -> Any:
    """A mapping becomes a list, which keeps its order wherever it is stored."""
    if isinstance(given, Mapping):
        return [f"{title}={name}" for title, name in given.items()]
    return [given] if isinstance(given, str) else given


def _lower(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


_Names = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]
_AnyCase = BeforeValidator(_lower)


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    file: Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")] | None = None
    rows: _Names = []
    """Each is a row, or ``TITLE=ROW``."""
    datasets: _Names = []

    @property
    def suffix(self) -> str:
        return PurePath(self.file or "").suffix.lower()


class TableSpec(Spec):
    format: Annotated[Literal["latex", "markdown"] | None, _AnyCase] = None
    label: Annotated[str, Field(pattern=r"^[A-Za-z0-9:._+-]+$")] | None = None
    caption: str = ""
    against: str | None = None
    """A row, or ``CONTROL``. By default the rows are tested against the best."""
    metrics: _Names = []
    decimals: Annotated[int, Field(ge=0, le=6)] = 2
    costs: bool = False
    """Whether each row also shows its parameters and its time."""
    components: Annotated[Literal["embedder", "layer", "baseline"] | None, _AnyCase] = None
    """Rank those of this kind, in place of showing rows."""

    @model_validator(mode="after")
    def _file_fits_format(self) -> Self:
        allowed = [TABLE_SUFFIXES[self.format]] if self.format else [*TABLE_SUFFIXES.values()]
        if self.file and self.suffix not in allowed:
            raise ValueError(f"the file {self.file} must end in {' or '.join(allowed)}")
        return self

    @property
    def is_markdown(self) -> bool:
        return self.format == "markdown" or self.suffix == TABLE_SUFFIXES["markdown"]


class FigureSpec(Spec):
    kind: Annotated[_Kind, _AnyCase] = "sweep"
    setting: Annotated[str | None, _AnyCase] = None
    show: Annotated[str | None, _AnyCase] = None
    width: Annotated[float, Field(ge=2, le=20)] | None = None
    """In inches. By default that of a column, or for a plot of the pages its natural one."""

    @model_validator(mode="after")
    def _options_fit_kind(self) -> Self:
        if self.file and self.suffix not in FIGURE_SUFFIXES:
            raise ValueError(f"the file {self.file} must end in {' or '.join(FIGURE_SUFFIXES)}")
        if self.setting and self.kind != "sweep":
            raise ValueError(f"only a sweep takes a setting, and this figure is {self.kind!r}")
        if self.show and self.show not in _SHOWN.get(self.kind, ()):
            allowed = " or ".join(_SHOWN.get(self.kind, ["only what the pages show"]))
            raise ValueError(f"the figure {self.kind!r} can show {allowed}, not {self.show!r}")
        return self

    @property
    def quantity(self) -> str:
        return self.show or _SHOWN[self.kind][0]

    @property
    def needs_saved_trials(self) -> bool:
        return self.kind in SAVED_FIGURES
