from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from gatpos_baselines.forest import Forest
from gatpos_bench import ops
from gatpos_bench.components import Baseline, Choice, Context, Graph, LogUniform, Quick, pool

_LOGIT_OF_ABSENT_CLASS = -30.0


class BoostedTrees(Baseline):
    """Gradient-boosted trees on the features: the usual rival of a graph model on a table.

    They are scikit-learn's histogram gradient boosting. Each epoch adds some rounds, so the
    validation set chooses their number as it chooses any model's epoch. A pair is described by
    the smaller and the larger of its nodes' values, and a graph by their sum and their mean.

    It sees no edges unless ``hops`` is set, and never their features. The optimiser's settings have
    no effect, and the record counts no parameters. An embedder that learns needs
    ``train.frozen=true``. The trees are saved as tensors, and a test holds their predictions to
    scikit-learn's.
    """

    preset: ClassVar[Mapping[str, Any]] = {
        "train.epochs": 100,
        "train.patience": 5,
        "train.batch_size": 4096,
    }

    class Config(Baseline.Config):
        hops: NonNegativeInt = 0
        """With 1, add the mean of the neighbours' features. With 2, the mean of those too."""
        rounds: Annotated[PositiveInt, Quick(2)] = 10
        """Rounds of boosting in an epoch."""
        learning_rate: Annotated[PositiveFloat, LogUniform(0.02, 0.3)] = 0.1
        """The factor on each tree's output."""
        leaves: Annotated[int, Field(ge=2), Choice(4, 8, 31)] = 31
        """The most leaves of a tree."""
        leaf_size: Annotated[PositiveInt, Choice(5, 20, 50)] = 20
        """The fewest training rows in a leaf."""
        l2: Annotated[NonNegativeFloat, Choice(0.0, 1.0, 10.0)] = 0.0
        """The L2 penalty on the leaves' values."""

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.config, self.queries = config, context.queries
        self.forests = [Forest() for _ in range(context.num_classes)]
        self._registered = nn.ModuleList(self.forests)
        self._estimators: list[Any] = []

    def forward(self, graph: Graph, queries: Tensor) -> Tensor:
        rows = self._rows(graph, queries)
        return torch.stack([forest(rows) for forest in self.forests], dim=1).float()

    def fit_epoch(self, graph: Graph, queries: Tensor, targets: Tensor, weights: Tensor) -> None:
        rows, is_classes = self._rows(graph, queries).cpu(), targets.dim() == 1
        is_classes &= not targets.is_floating_point()
        # Classes share one estimator. Each label or value has its own.
        targets, weights = (each.reshape(len(rows), -1).T.cpu() for each in (targets, weights))
        self._estimators = self._estimators or [self._estimator(column) for column in targets]
        for at, estimator in enumerate(self._estimators):
            is_known = weights[at] > 0
            if not is_known.any():
                continue
            self._boost(estimator, rows[is_known], targets[at, is_known], weights[at, is_known])
            if is_classes:
                self._keep_classes(estimator)
            elif len(seen := getattr(estimator, "classes_", [])) == 1:
                self.forests[at].set_constant(_LOGIT_OF_ABSENT_CLASS * (1 - 2 * int(seen[0])))
            else:
                self.forests[at].copy_from(estimator)

    def _rows(self, graph: Graph, queries: Tensor) -> Tensor:
        parts = [graph.x]
        for _ in range(self.config.hops):
            parts.append(ops.aggregate(parts[-1], graph.adjacency(norm="mean")))
        if self.queries == "graphs":
            x = torch.cat(parts, dim=1)
            return torch.cat([pool(x, graph, "sum"), pool(x, graph, "mean")], dim=1)
        rows = torch.cat([x[queries] for x in parts], dim=-1)
        return torch.cat(rows.aminmax(dim=0), dim=1) if self.queries == "pairs" else rows

    def _estimator(self, targets: Tensor) -> Any:
        is_values = targets.is_floating_point()
        return (HistGradientBoostingRegressor if is_values else HistGradientBoostingClassifier)(
            learning_rate=self.config.learning_rate,
            max_leaf_nodes=self.config.leaves,
            min_samples_leaf=self.config.leaf_size,
            l2_regularization=self.config.l2,
            early_stopping=False,
            warm_start=True,
            random_state=int(torch.randint(2**31, ())),
        )

    def _boost(self, estimator: Any, rows: Tensor, targets: Tensor, weights: Tensor) -> None:
        estimator.max_iter = getattr(estimator, "n_iter_", 0) + self.config.rounds
        with threadpool_limits(torch.get_num_threads(), "openmp"):
            given = None if (weights == 1).all() else weights.numpy()
            estimator.fit(rows.numpy(), targets.numpy(), sample_weight=given)

    def _keep_classes(self, estimator: Any) -> None:
        seen = estimator.classes_.tolist()
        for number, forest in enumerate(self.forests):
            if number not in seen:
                forest.set_constant(_LOGIT_OF_ABSENT_CLASS)
            elif len(seen) > 2:
                forest.copy_from(estimator, seen.index(number))
            elif number != seen[0]:
                forest.copy_from(estimator)  # Of two classes, the first keeps the logit 0.
