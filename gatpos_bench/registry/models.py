"""Models: a baseline, or a cross of an attention layer or a baseline with an embedder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import permutations, product

from gatpos_bench.components.config import Width
from gatpos_bench.components.modules import NO_POSITIONS
from gatpos_bench.errors import InputError, unknown
from gatpos_bench.registry.code_versions import code_version
from gatpos_bench.registry.plugins import MODEL_PARTS, OWN_PACKAGE, Kind, Plugin, Registry


@dataclass(frozen=True, init=False)
class Model:
    """A body with its embedders, whose positions are joined in this order."""

    body: Plugin
    embedders: tuple[Plugin, ...]

    def __init__(self, body: Plugin, *embedders: Plugin) -> None:
        vars(self).update(body=body, embedders=embedders)

    @classmethod
    def named(cls, name: str, registry: Registry) -> Model:
        """The model of a canonical name, such as ``gcn`` or ``gin+laplacian+rwse``."""
        body, *embedders = (part.strip() for part in name.split("+"))
        kinds = (Kind.ATTENTION, Kind.BASELINE) if embedders else (Kind.BASELINE,)
        return cls(registry.get(body, *kinds), *(registry.get(e, Kind.EMBEDDER) for e in embedders))

    @property
    def parts(self) -> tuple[Plugin, ...]:
        return self.body, *self.embedders

    @property
    def embedder_name(self) -> str:
        return "+".join(each.name for each in self.embedders)

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self.parts)

    @property
    def is_stacked(self) -> bool:
        return self.body.kind is Kind.ATTENTION

    @property
    def has_position_loss(self) -> bool:
        if not self.embedders:
            return False
        refiner = self.body.tags.refiner if self.is_stacked else None
        refines_by_loss = refiner is not None and refiner.has_loss()
        return refines_by_loss or any(each.tags.has_loss for each in self.embedders)

    @property
    def has_auxiliary_loss(self) -> bool:
        return self.has_position_loss or self.body.tags.has_loss

    @property
    def width_key(self) -> str | None:
        """The setting by which it is matched to a number of parameters."""
        if self.is_stacked:
            return "stack.width"
        fields = self.body.target.Config.model_fields
        marked = (name for name, field in fields.items() if Width() in field.metadata)
        name = next(marked, "width")
        return f"{self.body.name}.{name}" if name in fields else None

    @property
    def has_positions(self) -> bool:
        return self.embedder_name not in ("", NO_POSITIONS)

    @property
    def has_pair_positions(self) -> bool:
        return any(each.tags.gives_pair_positions for each in self.embedders)

    @property
    def can_start_as_control(self) -> bool:
        """Whether a gain near 0 on its positions would make it its control."""
        tags = self.body.tags
        return self.has_positions and not (tags.control_embedder or tags.fits_itself)

    @property
    def control(self) -> str | None:
        """The model that this one is tested against."""
        if not self.has_positions:
            return None
        embedder = self.body.tags.control_embedder
        if embedder and (named := f"{self.body.name}+{embedder}") != self.name:
            return named
        return self._without_positions

    @property
    def is_built_in(self) -> bool:
        return all(part.package == OWN_PACKAGE for part in self.parts)

    @property
    def in_process(self) -> bool:
        return any(part.in_process for part in self.parts)

    @property
    def code_version(self) -> str:
        if self.in_process:
            return "+".join(part.version for part in self.parts if part.in_process)
        return code_version(*(part.target for part in self.parts))

    @property
    def _without_positions(self) -> str:
        if not self.is_stacked:
            return self.body.name
        return f"{self.body.tags.without_positions or self.body.name}+{NO_POSITIONS}"

    def reason_to_skip(self) -> str | None:
        """Why this model runs on no dataset, if so."""
        if self.embedder_name == NO_POSITIONS and self._without_positions != self.name:
            return f"it equals {self._without_positions}"
        has_nodes = any(each.tags.gives_node_positions for each in self.embedders)
        if self.body.tags.control_embedder and not has_nodes:
            return f"its control has positions for nodes, and {self.embedder_name} gives none"
        for part, partner in permutations(self.parts, 2):
            if reason := part.target.declines_partner(partner.name, partner.target):
                return f"{part.name} declines {partner.name}: {reason}"
        return None


def select_models(
    patterns: Iterable[str], registry: Registry, aliases: Mapping[str, str]
) -> list[Model]:
    """The models that match names, aliases or globs, in any letter case, each once."""
    matches = {pattern: _expand(pattern, registry, aliases) for pattern in patterns}
    # A broken plugin stops a run that names it. One that a glob finds is left out.
    named = {part for pattern in matches for part in _spelt_out(pattern, aliases)}
    found = {part for names in matches.values() for name in names for part in _parts(name)}
    unnamed = found.intersection(registry.names(*MODEL_PARTS)) - named
    broken = unnamed.difference(registry.working(unnamed, *MODEL_PARTS))
    models: dict[str, Model] = {}
    for pattern, names in matches.items():
        usable = [Model.named(name, registry) for name in names if broken.isdisjoint(_parts(name))]
        if not usable:
            raise InputError(
                f"no model matches {pattern!r}. `gatpos-bench list` shows what there is."
            )
        models |= {model.name: model for model in usable}
    return list(models.values())


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def _parts(name: str) -> list[str]:
    return name.lower().replace(" ", "").split("+")


def _spelt_out(pattern: str, aliases: Mapping[str, str]) -> list[str]:
    meanings = {alias.lower(): name for alias, name in aliases.items()}
    return _parts(pattern) + _parts(meanings.get(pattern.lower().replace(" ", ""), ""))


def _expand(typed: str, registry: Registry, aliases: Mapping[str, str]) -> list[str]:
    pattern = typed.lower().replace(" ", "")
    baselines, layers = registry.names(Kind.BASELINE), registry.names(Kind.ATTENTION)
    embedders = registry.names(Kind.EMBEDDER)
    if pattern.count("+") > 1:
        return _with_several_embedders(pattern, registry)
    if pattern in layers:
        pattern += "+*"
    elif pattern in embedders:
        pattern = f"*+{pattern}"
    # A baseline is crossed with embedders only when it is named, or says that it is a backbone.
    bodies = layers + [name for name in baselines if pattern.startswith(f"{name}+")]
    if is_glob(pattern):
        bodies += [name for name in _backbones(pattern, registry) if name not in bodies]
    canonical = baselines + [
        f"{body}+{embedder}"
        for body, embedder in product(bodies, embedders)
        if embedder != NO_POSITIONS or body in layers or pattern == f"{body}+{embedder}"
    ]
    meanings = {name: name for name in canonical}
    for alias, name in aliases.items():
        if name in canonical or not is_glob(pattern):
            meanings.setdefault(alias.lower(), name)
    matches = [name for known, name in meanings.items() if fnmatchcase(known, pattern)]
    if matches or is_glob(pattern):
        return matches
    raise unknown("model", typed, [*canonical, *aliases])


def _backbones(pattern: str, registry: Registry) -> list[str]:
    """Only those that the pattern can mean are imported."""
    body = pattern.partition("+")[0] if "+" in pattern else pattern.partition("*")[0] + "*"
    names = [name for name in registry.names(Kind.BASELINE) if fnmatchcase(name, body)]
    working = registry.working(names, Kind.BASELINE)
    return [name for name in working if registry.get(name, Kind.BASELINE).tags.is_backbone]


def _with_several_embedders(pattern: str, registry: Registry) -> list[str]:
    """Each part may be a glob, which passes over `none` and the embedders that are there."""
    first, *others = pattern.split("+")
    bodies = registry.names(Kind.ATTENTION)
    if not is_glob(first):
        bodies = [registry.get(first, Kind.ATTENTION, Kind.BASELINE).name]
    named = [registry.get(part, Kind.EMBEDDER).name for part in others if not is_glob(part)]
    if NO_POSITIONS in named or len(set(named)) < len(named):
        raise InputError(
            f"{pattern!r} must name each embedder once, and {NO_POSITIONS!r} only alone"
        )
    embedders = [name for name in registry.names(Kind.EMBEDDER) if name != NO_POSITIONS]
    choices = ([name for name in embedders if fnmatchcase(name, part)] for part in others)
    # One order for each set, since the order changes only the first weights.
    sets: dict[frozenset[str], str] = {}
    for names in product(*choices):
        if len(set(names)) == len(names):
            sets.setdefault(frozenset(names), "+".join(names))
    return [f"{body}+{x}" for body in bodies if fnmatchcase(body, first) for x in sets.values()]
