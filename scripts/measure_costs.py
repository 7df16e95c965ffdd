"""Fits the terms from which ``run --dry-run`` estimates times, to records made on this machine.

    python scripts/measure_costs.py FOLDER...

It first prints how far off the estimate is for each dataset, when that one's records are left out.
"""

import json
import sys
from pathlib import Path

import torch

from gatpos_bench.execution.machine import hardware_name
from gatpos_bench.results.leaderboard import Leaderboard
from gatpos_bench.results.record import Record
from gatpos_bench.runs.estimate import KNOWN_TERMS, START_SECONDS, CostModel, yardstick_seconds


def main(folders: list[Path]) -> None:
    boards, hardware = [*map(Leaderboard.read, folders)], hardware_name(torch.device("cpu"))
    facts = {name: each for board in boards for name, each in board.manifest.datasets.items()}
    cells = (cell for board in boards for cell in board.cells.values() if not cell.is_stale)
    records = [
        x for cell in cells for x in cell.finished if x.hardware == hardware and not x.variant
    ]

    def fitted(chosen: list[Record]) -> CostModel:
        model = CostModel(facts, {})
        model.learn(chosen)
        return model

    for dataset in sorted({record.dataset for record in records}):
        model = fitted([record for record in records if record.dataset != dataset])
        own = [record for record in records if record.dataset == dataset]
        taken = sum(START_SECONDS + (record.seconds or 0) for record in own)
        ratio = sum(map(model.seconds, own)) / taken
        print(f"{dataset:28}{len(own):5} trials: {ratio:.2f} times the truth")
    known = {name: round(value, 3) for name, value in sorted(fitted(records).terms.items())}
    # A term for one cell says little of another machine, and they are many.
    terms = {
        k: value for k, value in known.items() if not any(k.endswith(f" on {x}") for x in facts)
    }
    stored = {
        "hardware": hardware,
        "yardstick_seconds": round(yardstick_seconds(), 5),
        "terms": terms,
    }
    KNOWN_TERMS.write_text(json.dumps(stored, indent=0) + "\n")


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])])
