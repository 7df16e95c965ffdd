"""What a component sees of a dataset: structure and features, and no labels."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor

from gatpos_bench.components import tensors
from gatpos_bench.components.cutting import Capacity, cut_out
from gatpos_bench.components.tensors import Watched
from gatpos_bench.ops import SparseMatrix, SparsePattern
from gatpos_bench.ops.indices import counts_of, repeated_numbers
from gatpos_bench.ops.shapes import expect_shape

Derived = TypeVar("Derived")
Norm = Literal["mean", "symmetric"]


class Excerpt(NamedTuple):
    """What a neighbourhood knows of the graph that it was cut from."""

    whole: Graph
    nodes: Tensor
    """The number that each node has there."""
    degrees: Tensor
    """The incoming edges that each node had before any were left out."""


class Graph:
    """A read-only graph, or a set of graphs side by side. Each derived form is built once.

    Self-loops and repeated edges are dropped and the rest are sorted, so the order in which
    edges were given changes no result. Messages flow from ``edge_index[0]`` to ``edge_index[1]``.

    Args:
        x: Node features, ``[N, num_features]``. If they are int64, each column holds categories
            counted from 0, and is encoded one-hot, so that a linear layer embeds it.
        edge_index: ``[2, E]``. An undirected graph lists both directions.
        edge_attr: Edge features, ``[E, num_edge_features]``, or categories as for ``x``. A
            repeated edge gets the mean of its rows.
        graph_of_node: For a set of graphs, each node's, ``[N]``, in rising order.
        coordinates: The positions that the dataset supplies, ``[N, k]``.
    """

    _dense: Watched[Tensor] | None
    _is_of_one_step = _is_padded = False

    def __init__(
        self,
        x: Tensor | SparseMatrix,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        graph_of_node: Tensor | None = None,
        coordinates: Tensor | None = None,
    ) -> None:
        self._set_features(tensors.in_faster_form(tensors.encoded(x)))
        if coordinates is None:
            coordinates = torch.zeros(self.num_nodes, 0, device=edge_index.device)
        self._coordinates = Watched(coordinates)
        if edge_attr is None:
            edge_attr = torch.zeros(edge_index.size(1), 0, device=edge_index.device)
        expect_shape("edge_attr", edge_attr, edge_index.size(1), None)
        edge_attr = tensors.encoded(edge_attr).to_dense()
        self._set_edges(*tensors.sorted_edges(edge_index, edge_attr, self.num_nodes))
        self._sizes = None if graph_of_node is None else _sizes_of(graph_of_node, 0)

    @property
    def num_nodes(self) -> int:
        return self.features.shape[0]

    @property
    def num_features(self) -> int:
        return self.features.shape[1]

    @property
    def num_edges(self) -> int:
        """Directed edges: an undirected one counts twice."""
        return self.edge_index.size(1)

    @property
    def num_edge_features(self) -> int:
        return next(iter(self._edge_features.values())).value.size(1)

    @property
    def device(self) -> torch.device:
        return self.edge_index.device

    @property
    def edge_index(self) -> Tensor:
        """``[2, E]``, as PyG's layers take it: sorted by target, without self-loops."""
        return self._edge_index.value

    @property
    def edge_attr(self) -> Tensor:
        """``[E, num_edge_features]``, a row for each column of ``edge_index``."""
        return self.edge_features()

    @property
    def degrees(self) -> Tensor:
        """``[N]``: each node's real incoming edges, also where a layer is given more or fewer."""
        if self._excerpt:
            return self._excerpt.degrees
        return self.adjacency().pattern.row_lengths if self._degrees is None else self._degrees

    @property
    def features(self) -> Tensor | SparseMatrix:
        """The features in their faster form, for ``ops.Linear`` and ``ops.dropout``."""
        return self._features.value

    @property
    def x(self) -> Tensor:
        """The features as a dense tensor."""
        if self._dense is None:
            self._dense = Watched(self.features.to_dense())
        return self._dense.value

    @property
    def coordinates(self) -> Tensor:
        """``[N, k]``, where k is 0 if the dataset has none. They are for embedders only."""
        return self._coordinates.value

    @property
    def is_set(self) -> bool:
        """Whether it is a set of graphs or a batch of one, though that may hold a single graph."""
        return self._sizes is not None

    @property
    def num_graphs(self) -> int:
        return 1 if self._sizes is None else len(self._sizes)

    @property
    def graph_sizes(self) -> Tensor:
        """The number of nodes in each graph."""
        return self.membership().pattern.row_lengths if self._sizes is None else self._sizes

    @property
    def graph_of_node(self) -> Tensor:
        """``[N]``, in rising order: what PyG calls ``batch``."""
        return self.cached("graph_of_node", lambda: self.membership().pattern.rows.long())

    def adjacency(self, *, self_loops: bool = False, norm: Norm | None = None) -> SparseMatrix:
        """The matrix whose row ``v`` weighs the nodes that send messages to ``v``.

        Under ``train.fanout`` the degrees are those of the whole graph, and a sampled edge's weight
        is divided by its chance of being drawn, so that a weighted sum is unbiased.

        Args:
            self_loops: Whether each node is its own neighbour.
            norm: None for weights of 1, ``"mean"`` for rows that sum to 1, or ``"symmetric"``
                for the GCN's ``1 / sqrt(degree(u) * degree(v))``.
        """
        return self.cached(("adjacency", self_loops, norm), lambda: self._weigh(self_loops, norm))

    def edge_features(self, *, self_loops: bool = False) -> Tensor:
        """A row for each entry of that :meth:`adjacency`. Loops have zeros, unless given some."""
        if self_loops not in self._edge_features:
            given, places = self._edge_features[not self_loops].value, self._places_among_loops()
            if self_loops:
                zeros = given.new_zeros(self.num_edges + self.num_nodes, given.size(1))
                self._edge_features[True] = Watched(zeros.index_copy(0, places, given))
            else:
                self._edge_features[False] = Watched(given.index_select(0, places))
        return self._edge_features[self_loops].value

    def membership(self) -> SparseMatrix:
        """``[num_graphs, N]``, whose row ``g`` has a 1 for each node of graph ``g``."""
        return self.cached("membership", self._membership)

    def undirected(self) -> Graph:
        """The graph with every edge in both directions. An added edge has its twin's features.

        A sample of a graph that has them already stays as it is, and so keeps that graph's degrees.
        """
        whole = self._excerpt.whole if self._excerpt else self
        if whole.cached("undirected", whole._with_reversed_edges) is None:
            return self
        if (both_ways := self.cached("undirected", self._with_reversed_edges)) is None:
            return self
        other = both_ways.with_features(self.features)
        other._coordinates = self._coordinates
        if not self.num_edge_features:
            return other
        twins = self.cached("twins", partial(self._twins, both_ways))
        return other.with_edge_features(self.edge_attr.index_select(0, twins))

    def directed(self) -> Graph:
        """The graph without the edges that :meth:`undirected` added: as the dataset has it."""
        return self if self._is_added is None else self._keeping(~self._is_added)

    def to_scipy(self) -> sparse.csr_array:
        """A copy of :meth:`adjacency`, in double precision, for work done before training."""
        sources, targets = self.edge_index.int().cpu().numpy()
        shape = self.num_nodes, self.num_nodes
        return sparse.csr_array((np.ones(self.num_edges), (targets, sources)), shape=shape)

    def connected_components(self) -> Iterator[tuple[NDArray[np.intp], sparse.csr_array]]:
        """The nodes of each component of :meth:`undirected`, and the adjacency among them."""
        adjacency = self.undirected().to_scipy()
        _, component_of_node = csgraph.connected_components(adjacency, directed=False)
        order = np.argsort(component_of_node, kind="stable")
        blocks, first = adjacency[order][:, order], 0
        for last in np.bincount(component_of_node).cumsum():
            yield order[first:last], blocks[first:last, first:last]
            first = last

    def cached(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        """Return ``build()``, which must depend only on the structure and on ``key``.

        A key belongs to the code of ``build``, so two components may choose the same one.
        """
        key = _origin(build), key
        if key not in self._derived:
            self._derived[key] = Watched(build())
        return self._derived[key].value

    def select_rows(self, table: Tensor) -> Tensor:
        """Of a table with a row for each node of the whole graph, the rows of this graph's nodes.

        That is all of them, unless this is a subgraph that ``train.fanout`` has sampled.
        """
        return table.index_select(0, self._excerpt.nodes) if self._excerpt else table

    def with_features(self, features: Tensor | SparseMatrix) -> Graph:
        """The same structure under other features."""
        other = copy.copy(self)
        other._set_features(features)
        return other

    def with_edge_features(self, features: Tensor, *, self_loops: bool = False) -> Graph:
        """The same graph, with these in place of ``edge_features(self_loops=self_loops)``."""
        expect_shape("edge features", features, self.num_edges + self_loops * self.num_nodes, None)
        other = copy.copy(self)
        other._edge_features = {self_loops: Watched(features)}
        return other

    def with_edges(self, edge_index: Tensor) -> Graph:
        """The same nodes under other edges. Edges keep their features, and new ones have zeros."""
        edges, _ = tensors.sorted_edges(edge_index, edge_index.T[:, :0].float(), self.num_nodes)
        return self._with_sorted_edges(edges)

    def without_edges(self, pairs: Tensor) -> Graph:
        """The graph without any edge between the two nodes of each of ``pairs``, ``[2, n]``."""
        both_ways = torch.cat([pairs, pairs.flip(0)], dim=1)
        own, given = (tensors.cells_of(x, self.num_nodes) for x in (self.edge_index, both_ways))
        # Bisection is several times faster for cells that come in order.
        places = tensors.places_among(own, tensors.distinct(given))
        is_kept = own.new_ones(len(own) + 1, dtype=torch.bool).index_fill_(0, places, False)[:-1]
        return self if is_kept.all() else self._keeping(is_kept)

    def subgraph(self, nodes: Tensor) -> Graph:
        """A copy of these ``nodes``, numbered in the order given, with the edges among them.

        In a set, the nodes must come graph by graph.
        """
        numbers = torch.full([self.num_nodes], -1, device=self.device)
        numbers[nodes] = torch.arange(len(nodes), device=self.device)
        edges = numbers[self.edge_index]
        kept = (edges >= 0).all(0).nonzero().flatten()
        kept = kept[tensors.cells_of(edges[:, kept], len(nodes)).argsort()]
        other = self._part(nodes, kept, edges[:, kept])
        if self.is_set:
            other._sizes = _sizes_of(self.graph_of_node[nodes], self.num_graphs)
        return other.with_features(tensors.in_faster_form(other.features))

    def select_graphs(self, graphs: Tensor) -> Graph:
        """A batch of these ``graphs`` of a set, in the order given. Nothing is sorted again."""
        return select_graphs(self, graphs.to(self.device))

    def to(self, device: torch.device | str) -> Graph:
        if torch.device(device) == self.device:
            return self
        return self._mapped(lambda tensor: tensor.to(device))

    def clone(self) -> Graph:
        """A copy that shares no memory and no derived form with this graph."""
        return self._mapped(lambda tensor: tensor.detach().clone())

    def is_modified(self) -> bool:
        """Whether one of the graph's tensors was changed in place, which no component may do."""
        derived = *self._edge_features.values(), *self._derived.values()
        held = self._edge_index, self._features, self._dense, self._coordinates, *derived
        return any(each.is_modified() for each in held if each is not None)

    def _set_features(self, features: Tensor | SparseMatrix) -> None:
        self._features = Watched(features)
        self._dense = None

    def _set_edges(self, edges: Tensor, features: Tensor, is_added: Tensor | None = None) -> None:
        self._edge_index, self._is_added = Watched(edges), is_added
        self._edge_features = {False: Watched(features)}
        """By whether self-loops have rows."""
        self._derived: dict[Hashable, Watched[Any]] = {}
        self._source: tuple[Graph, Tensor] | None = None
        """For a batch: the whole set, and which of its graphs these are."""
        self._excerpt: Excerpt | None = None
        self._degrees: Tensor | None = None

    def _part(
        self, nodes: Tensor, edges: Tensor, edge_index: Tensor, is_padded: bool = False
    ) -> Graph:
        """Of these nodes and edges, where ``edge_index`` is the edges in the new numbering."""
        other = self.with_features(tensors.rows_of(self.features, nodes, is_padded))
        other._coordinates = Watched(self.coordinates.index_select(0, nodes))
        is_added = None if self._is_added is None else self._is_added.index_select(0, edges)
        other._set_edges(edge_index, self.edge_attr.index_select(0, edges), is_added)
        other._is_padded = is_padded
        return other

    def _with_sorted_edges(self, edges: Tensor) -> Graph:
        other = copy.copy(self)
        other._set_edges(edges, self.edge_attr.new_zeros(edges.size(1), 0))
        if not self.num_edge_features:
            return other
        places = tensors.places_among(self._cells_with_loops(), other._cells_with_loops())
        rows = F.pad(self.edge_features(self_loops=True), (0, 0, 0, 1)).index_select(0, places)
        return other.with_edge_features(rows, self_loops=True)

    def _keeping(self, is_kept: Tensor, count: int | None = None) -> Graph:
        """Given the ``count`` of kept edges, it does not wait for a GPU."""
        kept = (is_kept.nonzero() if count is None else is_kept.nonzero_static(size=count))[:, 0]
        other = self._with_sorted_edges(tensors.columns_of(self.edge_index, kept))
        other._is_added = None if self._is_added is None else self._is_added[kept]
        return other

    def _mapped(self, function: Callable[[Tensor], Tensor]) -> Graph:
        other = self.with_features(tensors.mapped(function, self.features))
        other._coordinates = Watched(function(self.coordinates))
        is_added = None if self._is_added is None else function(self._is_added)
        other._set_edges(function(self.edge_index), self.edge_attr, is_added)
        other._edge_features = {
            k: Watched(function(x.value)) for k, x in self._edge_features.items()
        }
        other._sizes = None if self._sizes is None else function(self._sizes)
        if self._source:
            other._source = self._source[0]._mapped(function), function(self._source[1])
        if self._excerpt:
            other._excerpt = Excerpt(self._excerpt.whole, *map(function, self._excerpt[1:]))
        return other

    def _with_reversed_edges(self) -> Graph | None:
        """Without any features. None if no edge is added."""
        size = self.num_nodes
        given = tensors.cells_of(self.edge_index, size)
        cells = torch.cat([given, tensors.cells_of(self.edge_index.flip(0), size)])
        cells = tensors.distinct(cells)
        if len(cells) == len(given):
            return None
        is_added = torch.ones_like(cells, dtype=torch.bool)
        is_added.index_fill_(0, torch.searchsorted(cells, given), False)
        other = self.with_features(torch.empty(size, 0, device=self.device))
        other._set_edges(tensors.edges_of(cells, size), other.x.new_zeros(len(cells), 0), is_added)
        return other

    def _twins(self, both_ways: Graph) -> Tensor:
        """The place here of each edge of :meth:`undirected`, or else of its reverse."""
        edges, given = both_ways.edge_index, tensors.cells_of(self.edge_index, self.num_nodes)
        own, twins = (
            tensors.places_among(given, tensors.cells_of(each, self.num_nodes))
            for each in (edges, edges.flip(0))
        )
        return twins.where(own == self.num_edges, own)

    def _places_among_loops(self) -> Tensor:
        """Of each edge, among the entries of the adjacency with self-loops."""

        def build() -> Tensor:
            sources, targets = self.edge_index
            return torch.arange(self.num_edges, device=self.device) + targets + (sources > targets)

        return self.cached("places among loops", build)

    def _cells_with_loops(self) -> Tensor:
        pattern = self.adjacency(self_loops=True).pattern
        return pattern.rows.long() * self.num_nodes + pattern.columns

    def _membership(self) -> SparseMatrix:
        nodes = torch.arange(self.num_nodes, device=self.device)
        sizes = nodes.new_full([1], self.num_nodes) if self._sizes is None else self._sizes
        return _ones(sizes, nodes, self.num_nodes)

    def _weigh(self, self_loops: bool, norm: Norm | None) -> SparseMatrix:
        if norm is None:
            return self._plain_adjacency(self_loops)
        plain = self.adjacency(self_loops=self_loops)
        pattern = plain.pattern
        degree = self.degrees + self_loops if self._excerpt else pattern.row_lengths
        if norm == "mean":
            weights = (1 / degree).index_select(0, pattern.rows)
        elif norm == "symmetric":
            scale = torch.where(degree > 0, degree.rsqrt(), 0)
            weights = scale.index_select(0, pattern.rows) * scale.index_select(0, pattern.columns)
        else:
            raise ValueError(f"norm is None, 'mean' or 'symmetric', not {norm!r}")
        return plain.with_values(weights * plain.values if self._excerpt else weights)

    def _plain_adjacency(self, self_loops: bool) -> SparseMatrix:
        sources, targets = self.edge_index
        degrees = lengths = counts_of(targets, self.num_nodes)
        if self_loops:
            lengths = degrees + 1
            loops = repeated_numbers(lengths, self.num_edges + self.num_nodes)
            sources = loops.index_copy_(0, self._places_among_loops(), sources)
        matrix = _ones(lengths, sources, self.num_nodes)
        if self._excerpt is None:
            return matrix
        rows, columns = matrix.pattern.rows, matrix.pattern.columns
        weights = (self._excerpt.degrees / degrees).index_select(0, rows)
        return matrix.with_values(weights.masked_fill(rows == columns, 1))

    def __repr__(self) -> str:
        sizes = f"{self.num_nodes} nodes, {self.num_edges} edges, {self.num_features} features"
        return f"Graph({self.num_graphs} graphs, {sizes})" if self.is_set else f"Graph({sizes})"


def select_graphs(whole: Graph, graphs: Tensor, capacity: Capacity | None = None) -> Graph:
    """For the harness: a batch, whose shapes are known beforehand if it has a ``capacity``."""
    nodes, edges, edge_index, sizes = cut_out(
        whole.edge_index, starts_of_graphs(whole), graphs, capacity
    )
    other = whole._part(nodes, edges, edge_index, is_padded=capacity is not None)
    first, own = whole_set_of(whole)
    other._sizes = sizes
    other._source = first, graphs if own is None else own.index_select(0, graphs)
    return other


def starts_of_graphs(whole: Graph) -> tuple[Tensor, Tensor]:
    """For the harness: where each graph's nodes start in a set, and its edges; and their ends."""
    first_nodes = whole.membership().pattern.indptr
    return first_nodes, whole.cached(
        "starts", lambda: whole.adjacency().pattern.indptr[first_nodes]
    )


def without_edges_at(graph: Graph, places: Tensor) -> Graph:
    """For the harness: without these distinct columns of ``edge_index``. It waits for no GPU."""
    is_kept = torch.ones(graph.num_edges, dtype=torch.bool, device=graph.device)
    return graph._keeping(is_kept.index_fill_(0, places, False), graph.num_edges - places.size(0))


def whole_set_of(graph: Graph) -> tuple[Graph, Tensor | None]:
    """For the harness: the set that a batch was selected from, and the graphs. Else itself."""
    return graph._source or (graph, None)


def of_one_step(graph: Graph) -> Graph:
    """For the harness: the graph, marked as never coming again, so nothing of it is stored."""
    other = copy.copy(graph)
    other._is_of_one_step = True
    return other


def _ones(row_lengths: Tensor, columns: Tensor, width: int) -> SparseMatrix:
    shape = row_lengths.size(0), width
    pattern = SparsePattern._derived(tensors.starts_of(row_lengths), columns, shape)
    vars(pattern)["row_lengths"] = row_lengths
    return SparseMatrix(pattern, torch.ones(columns.size(0), device=columns.device))


def _sizes_of(graph_of_node: Tensor, num_graphs: int) -> Tensor:
    if (graph_of_node.diff() < 0).any():
        raise ValueError("the nodes of a set of graphs must come graph by graph")
    return graph_of_node.bincount(minlength=num_graphs)


def _origin(function: object) -> object:
    """What tells one function's code from another's, although a lambda is new on every call."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__module__", None), getattr(function, "__code__", type(function))
