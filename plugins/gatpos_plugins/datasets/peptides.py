"""Peptides-func, of the Long Range Graph Benchmark (Dwivedi et al. 2022)."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch

from gatpos_bench.components import (
    AVERAGE_PRECISION,
    MOLECULE_FEATURES_NOTE,
    Dataset,
    GraphSetData,
    RemoteFile,
    Source,
    Split,
    read_smiles,
)
from gatpos_plugins.datasets.pickled_arrays import arrays_in_pickle

_FOLDER = "lrgb/peptides-functional"
_TABLE, _SPLIT = "peptide_multi_class_dataset.csv.gz", "splits_random_stratified_peptide.pickle"


class PeptidesFunc(Dataset):
    """Which of ten functions each of 15,535 peptides has, by mean average precision."""

    seeds = 10
    source = Source(
        credit="Singh et al. 2016; Dwivedi et al. 2022",
        url="https://github.com/vijaydwivedi75/lrgb",
        licence="CC BY-NC 4.0",
    )

    def files(self) -> Sequence[RemoteFile]:
        return [
            RemoteFile(
                path=f"{_FOLDER}/raw/{_TABLE}",
                url=f"https://www.dropbox.com/s/ol2v01usvaxbsr8/{_TABLE}?dl=1",
                sha256="e314f7dfb1ac46ef83fe5f5aa4fe502ad4527da633b64e6b997cb0c452511de3",
                size=769_970,
            ),
            RemoteFile(
                path=f"{_FOLDER}/{_SPLIT}",
                url=f"https://www.dropbox.com/s/j4zcnx2eipuo0xz/{_SPLIT}?dl=1",
                sha256="4573079852cce8867ad2d734c5dd22d77538bbe9f628223a8d4b3b531f6fffd0",
                size=124_533,
            ),
        ]

    def load(self, data_dir: Path) -> GraphSetData:
        table_path, split_path = (data_dir / file.path for file in self.files())
        table, sets = pd.read_csv(table_path), arrays_in_pickle(split_path)
        rows = torch.arange(len(table))
        return GraphSetData(
            **read_smiles(table["smiles"].tolist())._asdict(),
            y=torch.tensor([json.loads(labels) for labels in table["labels"]]),
            splits=[Split(*(torch.isin(rows, torch.tensor(sets[part])) for part in Split._fields))],
            metric=AVERAGE_PRECISION,
            notes=[
                MOLECULE_FEATURES_NOTE,
                "The split is the authors' random one. Beware of near-duplicates: 65% of the test "
                "peptides have a training sequence with a Levenshtein ratio of at least 0.8.",
            ],
        )
