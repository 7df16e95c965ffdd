"""Decides whether an embedder tells two graphs apart, by colour refinement from its positions."""

from __future__ import annotations

import numpy as np
from numpy.random import RandomState

from gatpos_bench.inspection.graphs import Adjacency
from gatpos_bench.inspection.subject import Floats, Subject
from gatpos_bench.support.colours import Colours, mixed

_COPIES = (6, 20)
"""Of each graph, in a first try and in a second. Half of them measure the rounding, so the others
are a real test. A coin that is tossed for each copy passes for a difference once in 2,048 pairs."""
_MARGIN = 4
"""Two graphs may round in opposite directions, and each twice as far as the few copies did."""


def separates(subject: Subject, first: Adjacency, second: Adjacency, random: RandomState) -> bool:
    """Whether all renumbered copies of each graph get the same colours, and the two graphs others.

    The graphs have the same number of nodes.
    """
    size = len(first)
    # The first few copies can miss a channel that seldom rounds, and another copy then stands out.
    for copies in _COPIES:
        adjacencies = np.stack([first, second]).repeat(copies, axis=0)
        orders = np.stack([random.permutation(size) for _ in adjacencies])
        nodes, pairs = map(_coloured, subject.compare(adjacencies, orders))
        relations = mixed(pairs + adjacencies + 2 * np.eye(size, dtype=np.uint64))
        of_first, of_second = map(set, _refined(nodes, relations).sum(axis=1).reshape(2, copies))
        if len(of_first) == len(of_second) == 1:
            return of_first != of_second
    return False


def _coloured(positions: Floats) -> Colours:
    """One colour for positions that agree in every channel, up to that channel's rounding.

    Values are cut apart only at gaps. A grid would part equal values that lie on one of its lines.
    A channel of noise has no gap wider than its own changes, and so says nothing.
    """
    colours, copies = np.zeros(positions.shape[:-1], np.uint64), len(positions) // 2
    for values in np.moveaxis(positions, -1, 0).copy():
        measuring = values.reshape(2, copies, -1)[:, : copies // 2]
        last_digit = np.spacing(np.abs(values).max())
        tolerance = _MARGIN * max(np.ptp(measuring, axis=1).max(), last_digit)
        rising = np.sort(values, axis=None)
        cuts = rising[:-1][np.diff(rising) > tolerance]
        if len(cuts):
            colours = mixed(colours + np.searchsorted(cuts, values).astype(np.uint64))
    return colours


def _refined(colours: Colours, relations: Colours) -> Colours:
    """Each node takes in the colour of every node with its relation to it, until no class splits.

    Without pair positions, a relation is only an edge or none, and this is the 1-WL test.
    """
    classes = 0
    while (count := len(np.unique(colours))) > classes:
        heard = mixed(relations + colours[:, None, :]).sum(axis=2)
        colours, classes = mixed(mixed(colours) + heard), count
    return colours
