"""Chooses between an op's kernel and its reference, and trusts no kernel unchecked."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from gatpos_bench.errors import is_out_of_memory
from gatpos_bench.ops.examples import Examples
from gatpos_bench.ops.sparse import SparseMatrix, SparsePattern
from gatpos_bench.support.backends import Backend

_NATIVE = {"cpu": Backend.NUMBA, "cuda": Backend.TRITON}
_PLAIN = Tensor, nn.Parameter
_PACKAGES = {Backend.NUMBA: "gatpos_bench.ops.cpu", Backend.TRITON: "gatpos_bench.ops.cuda"}


class KernelWarning(RuntimeWarning):
    """A kernel failed its check, and its reference runs instead."""


@dataclass
class BackendUse:
    """The back end that was asked for, and the ops that could not use it."""

    requested: Backend = Backend.AUTO
    fallbacks: set[str] = field(default_factory=set)

    def resolve(self, device: torch.device) -> Backend:
        if self.requested is Backend.AUTO:
            return _NATIVE.get(_type_of(device), Backend.REFERENCE)
        return self.requested

    def describe(self, device: torch.device) -> str:
        note = f" (reference: {', '.join(sorted(self.fallbacks))})" if self.fallbacks else ""
        return f"{self.resolve(device)}{note}"


_use: ContextVar[BackendUse | None] = ContextVar("backend", default=None)
_OUTSIDE = BackendUse()


@contextmanager
def use_backend(backend: Backend | str) -> Iterator[BackendUse]:
    """Run the ops on ``"auto"``, ``"reference"``, ``"numba"`` or ``"triton"``."""
    use = BackendUse(Backend(backend))
    token = _use.set(use)
    try:
        yield use
    finally:
        _use.reset(token)


@dataclass
class Op:
    """An operator with a plain torch reference and a kernel module on each back end.

    ``fused`` takes the kernel module and then the reference's arguments, of which the first is a
    tensor. ``examples`` gives the argument lists on which a kernel must match the reference.
    ``integer_arguments`` are the places of the tensors whose integer type the caller has fixed,
    and ``updated_arguments`` those of the tensors that the op writes to.

    Kernels read raw memory, so the reference takes every call that they were not written for.
    """

    name: str
    reference: Callable[..., Tensor]
    fused: Callable[..., Tensor]
    examples: Callable[[Examples], Iterable[tuple[Any, ...]]]
    integer_arguments: tuple[int, ...] = ()
    updated_arguments: tuple[int, ...] = ()
    _checked: dict[tuple[Backend, torch.device], ModuleType | None] = field(default_factory=dict)

    def __call__(self, *arguments: Any) -> Tensor:
        device = arguments[0].device
        kernels = self.kernels(device) if self._suits_kernels(arguments, device) else None
        if kernels is None:
            return self.reference(*arguments)
        return self.fused(kernels, *arguments)

    def _suits_kernels(self, arguments: tuple[Any, ...], device: torch.device) -> bool:
        kind = _type_of(device)
        if kind not in _NATIVE or torch.is_autocast_enabled(kind):
            return False
        for place, argument in enumerate(arguments):
            # This runs for every argument of every op, so the commonest come first.
            if argument is None:
                continue
            if type(argument) in _PLAIN and place not in self.integer_arguments:
                if not _is_plain(argument, torch.float32, device):
                    return False
                continue
            if isinstance(argument, SparseMatrix):
                values, argument = argument.values, argument.pattern
                # No kernel finds the gradient of a sparse matrix.
                if values.requires_grad or not _is_plain(values, torch.float32, device):
                    return False
            if isinstance(argument, SparsePattern):
                if argument.columns.device != device:
                    return False
            elif isinstance(argument, Tensor):
                dtype = argument.dtype if place in self.integer_arguments else torch.float32
                if not _is_plain(argument, dtype, device):
                    return False
        return True

    def kernels(self, device: torch.device) -> ModuleType | None:
        """The kernels to use on ``device``, checked on first use; None for the reference."""
        use = _use.get() or _OUTSIDE
        backend = use.resolve(device)
        if backend is Backend.REFERENCE:
            return None
        if (backend, device) not in self._checked:
            self._checked[backend, device] = self._load(backend, device)
        kernels = self._checked[backend, device]
        if kernels is None:
            use.fallbacks.add(self.name)
        return kernels

    def _load(self, backend: Backend, device: torch.device) -> ModuleType | None:
        try:
            kernels = importlib.import_module(f"{_PACKAGES[backend]}.{self.name}")
            full_precision = torch.autocast(device.type, enabled=False)
            with torch.inference_mode(False), torch.enable_grad(), full_precision:
                for arguments in self.examples(Examples(device)):
                    self.compare(kernels, arguments)
        except Exception as error:
            # That says nothing of the kernel, and the reference would need more memory still.
            if is_out_of_memory(error):
                raise
            warnings.warn(
                f"the {backend} kernel of {self.name} failed its check on {device}, so the slower "
                f"reference runs instead. {type(error).__name__}: {error}",
                KernelWarning,
                stacklevel=2,
            )
            return None
        return kernels

    def compare(self, kernels: ModuleType, arguments: tuple[Any, ...]) -> None:
        """Raise AssertionError unless kernel and reference agree in values and gradients."""
        inputs = [x for x in arguments if isinstance(x, Tensor) and x.requires_grad]
        copies = [
            x.clone() if at in self.updated_arguments else x for at, x in enumerate(arguments)
        ]
        expected = self.reference(*copies)
        actual = self.fused(kernels, *arguments)
        _assert_close([actual], [expected])
        for place in self.updated_arguments:
            _assert_close([arguments[place]], [copies[place]])
        if inputs:
            with torch.no_grad():
                _assert_close([self.fused(kernels, *arguments)], [expected])
            upstream = Examples(expected.device).normal(*expected.shape)
            # Given as `grad_outputs`, it would have torch import SymPy to check its shape.
            sums = ((out * upstream).sum() for out in (actual, expected))
            _assert_close(*(torch.autograd.grad(s, inputs, materialize_grads=True) for s in sums))


@cache
def _type_of(device: torch.device) -> str:
    """torch formats it anew each time, which takes as long as a small kernel."""
    return device.type


def _is_plain(x: Tensor, dtype: torch.dtype, device: torch.device) -> bool:
    """Whether ``x`` is an array whose memory holds its values, and which overrides no operation."""
    return (
        type(x) in _PLAIN
        and x.dtype is dtype
        and x.layout is torch.strided
        and x.device == device
        and x.ndim > 0
        and not x.is_neg()
    )


def _assert_close(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    # Rounding grows with the largest terms of a sum, even where those cancel.
    size = max((float(x.detach().abs().max()) for x in expected if x.numel()), default=0.0)
    tolerance = 1e-4 * size + 1e-5 if expected[0].is_floating_point() else 0
    for ours, theirs in zip(actual, expected, strict=True):
        # torch.testing words the failure. Its first call takes a second, which workers save.
        is_alike = all(getattr(ours, a) == getattr(theirs, a) for a in ("shape", "dtype", "device"))
        if not (is_alike and torch.allclose(ours, theirs, rtol=0, atol=tolerance)):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
