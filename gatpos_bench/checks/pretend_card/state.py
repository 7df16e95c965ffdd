"""Which tensors are on the pretend card, and what it has been asked to do."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

_NOT_CALLERS = str(Path(torch.__file__).parent), str(Path(__file__).parent)


class Call(NamedTuple):
    """What the running function of torch's has said about the tensors that it makes."""

    wants_card: bool = False
    names_device: bool = False
    name: str = ""


class CardState:
    def __init__(self) -> None:
        self.call = Call()
        self.tape: list[tuple[Any, ...]] | None = None
        """The operators of the capture that is under way."""
        self.undo: list[tuple[Tensor, Tensor]] = []
        self.waits: Counter[str] = Counter()
        self.sync_debug_mode: int | str = 0

    def wait(self, why: str) -> None:
        self.refuse_in_capture(why)
        if self.sync_debug_mode == "error":
            raise RuntimeError(f"{why} at {_caller()} waits for the device")
        self.waits[f"{why} at {_caller()}"] += 1

    def refuse_in_capture(self, what: str) -> None:
        if self.tape is not None:
            raise RuntimeError(f"operation not permitted when capturing: {what} at {_caller()}")

    @contextmanager
    def within(self, call: Call) -> Iterator[None]:
        before, self.call = self.call, call
        try:
            yield
        finally:
            self.call = before


def storage_of(x: Tensor) -> Any:
    with torch._C.DisableTorchFunction():
        return x.untyped_storage() if x.layout is torch.strided else x


def is_on_card(x: Tensor) -> bool:
    return getattr(storage_of(x), "is_on_card", False)


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)


@contextmanager
def unobserved() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


def _caller() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_NOT_CALLERS):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}" if frame else "an unknown place"
