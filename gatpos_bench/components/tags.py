"""What a component can do, in the one form that the harness asks for."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from functools import cache

from gatpos_bench.components.modules import Baseline, Component, Embedder, Module, Refiner

_QUERIES = ("nodes", "pairs", "graphs")


@dataclass(frozen=True)
class Tags:
    """What a component declares. ``gatpos-bench check`` tests it, and probes find out the rest.

    An author states each in whatever way is shortest: a flag, a method or an argument of
    ``forward``. The flags are described where ``components.modules`` defines them.
    """

    capturable: bool
    is_backbone: bool
    has_loss: bool
    looks_at_graphs: bool
    """Whether it may decline one."""
    takes: frozenset[str]
    """The kinds of query, such as ``pairs``, that its ``forward`` answers by itself."""
    takes_pair_positions: bool
    gives_node_positions: bool
    gives_pair_positions: bool
    needs_queries: bool
    """Whether ``forward`` cannot be called with the graph alone."""
    fits_itself: bool
    """Whether it learns in ``fit_epoch``, and not from gradients."""
    is_heuristic: bool
    """Whether it answers the queries itself, and builds nothing that could learn."""
    equivariant: bool | None
    takes_subgraphs: bool | None
    sparse_input: bool
    deferred_input: bool
    refiner: type[Refiner] | None
    without_positions: str | None
    control_embedder: str | None
    unused_weights: tuple[str, ...]


@cache
def tags_of(component: type[Component]) -> Tags:
    """Read what a component declares. No other code reads its flags or its signature.

    Args:
        component: A subclass of ``Embedder``, ``AttentionLayer`` or ``Baseline``.

    Returns:
        Its tags.

    Example:
        >>> tags_of(PreferentialAttachment).takes
        frozenset({'pairs'})
    """
    # A subclass that changes a component may no longer do what its parent says of itself.
    own, waived = vars(component), component.unused_weights
    arguments = inspect.signature(component.forward).parameters
    queries = [arguments[q] for q in _QUERIES if q in arguments and issubclass(component, Baseline)]
    fits_itself = issubclass(component, Baseline) and _owner(component, "fit_epoch") is not Baseline
    is_embedder = issubclass(component, Embedder)
    return Tags(
        capturable=bool(own.get("capturable")),
        is_backbone=bool(own.get("backbone")),
        has_loss=issubclass(component, Module) and component.has_loss(),
        looks_at_graphs=_owner(component, "declines_graph") is not Component,
        takes=frozenset(query.name for query in queries),
        takes_pair_positions="pair_positions" in arguments,
        gives_node_positions=is_embedder and _owner(component, "forward") is not Embedder,
        gives_pair_positions=is_embedder and _owner(component, "pair_positions") is not Embedder,
        # One that takes several kinds gives each a default, and still needs one of them.
        needs_queries=len(queries) > 1 or any(query.default is query.empty for query in queries),
        fits_itself=fits_itself,
        is_heuristic=bool(queries)
        and not fits_itself
        and _owner(component, "__init__") is Component,
        equivariant=component.equivariant,
        takes_subgraphs=own.get("takes_subgraphs"),
        sparse_input=getattr(component, "sparse_input", False),
        deferred_input=bool(own.get("deferred_input")),
        refiner=getattr(component, "refiner", None),
        without_positions=own.get("without_positions"),
        control_embedder=getattr(component, "control_embedder", None),
        unused_weights=(waived,) if isinstance(waived, str) else tuple(waived),
    )


def _owner(component: type, attribute: str) -> type:
    return next(each for each in component.__mro__ if attribute in vars(each))
