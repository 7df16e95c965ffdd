"""A benchmark suite that ranks positional encodings, attention layers and graph networks.

This is the Python API. Plugins build on :mod:`gatpos_bench.components` and :mod:`gatpos_bench.ops`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatpos_bench.api.arguments import Tables
    from gatpos_bench.api.datasets import load_dataset
    from gatpos_bench.api.inspecting import inspect_embedder
    from gatpos_bench.api.merging import merge
    from gatpos_bench.api.paper import figure, table
    from gatpos_bench.api.results import compare, load_results, rank_components, write_report
    from gatpos_bench.api.running import run
    from gatpos_bench.api.saved import SavedModel, load_model
    from gatpos_bench.api.tuning import tune

__all__ = [
    "SavedModel",
    "Tables",
    "compare",
    "figure",
    "inspect_embedder",
    "load_dataset",
    "load_model",
    "load_results",
    "merge",
    "rank_components",
    "run",
    "table",
    "tune",
    "write_report",
]

# Each is imported on first use, so that `--help` and reports need no torch.
_MODULES = {
    "SavedModel": "saved",
    "Tables": "arguments",
    "compare": "results",
    "figure": "paper",
    "inspect_embedder": "inspecting",
    "load_dataset": "datasets",
    "load_model": "saved",
    "load_results": "results",
    "merge": "merging",
    "rank_components": "results",
    "run": "running",
    "table": "paper",
    "tune": "tuning",
    "write_report": "results",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
