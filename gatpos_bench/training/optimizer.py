"""Adam or AdamW, for whatever parameters a module may have."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor, nn

from gatpos_bench.training.settings.sections import TrainConfig

_STATE = "exp_avg", "exp_avg_sq", "step"


class Adam(torch.optim.Adam):
    """Trains ``groups``, and also any parameter that ``modules`` create later, in ``forward``.

    It takes torch's very steps. On a small model torch spends most of one on listing its tensors
    again, so the lists are kept. Its wrappers for torch.compile are left out, since their first
    call imports that, which takes seconds.
    """

    add_param_group = unwrap(torch.optim.Adam.add_param_group)
    _listing_step = unwrap(torch.optim.Adam.step)
    _listed_for: list[list[bool]] | None
    """Which parameters had a gradient when the lists were made."""
    _lists: list[tuple[Any, ...]]

    def __init__(
        self,
        modules: Sequence[nn.Module],
        groups: list[dict[str, Any]],
        config: TrainConfig,
        device: torch.device,
    ) -> None:
        self._whole, self._clip_norm = nn.ModuleList(modules), config.clip_norm
        self._known = set(self._whole.parameters())
        super().__init__(
            groups,
            lr=config.lr,
            weight_decay=config.weight_decay,
            decoupled_weight_decay=config.optimizer == "adamw",
            fused=not any(parameter.is_complex() for parameter in self._known),
            capturable=device.type == "cuda",
        )
        self._take_stock()

    def _patch_step_function(self) -> None:
        """torch would wrap each step in a range for its profiler."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if self._stock != self._members():
            self._take_stock()
        for parameter in self._parameters:
            # Adam refuses the gradients of nn.Embedding(sparse=True).
            if (grad := parameter.grad) is not None and grad.is_sparse:
                parameter.grad = grad.to_dense()
        if self._clip_norm:
            nn.utils.clip_grad_norm_(self._parameters, self._clip_norm)
        grads = [[parameter.grad for parameter in group["params"]] for group in self.param_groups]
        has_grad = [[grad is not None for grad in each] for each in grads]
        if has_grad == self._listed_for:
            for group, each, lists in zip(self.param_groups, grads, self._lists, strict=True):
                if lists:
                    _fused_step(group, [grad for grad in each if grad is not None], *lists)
            return
        self._listing_step()
        if all(group["fused"] and not group["amsgrad"] for group in self.param_groups):
            self._listed_for, self._lists = has_grad, [*map(self._lists_of, self.param_groups)]

    def take_state(self, state: dict[int, dict[str, Tensor]]) -> None:
        """That of :meth:`numbered_state`. The groups keep their options."""
        self._take_stock()
        for number, tensors in state.items():
            self.state[self._parameters[number]] = {name: x.clone() for name, x in tensors.items()}

    def numbered_state(self) -> dict[int, dict[str, Tensor]]:
        return {
            n: self.state[each] for n, each in enumerate(self._parameters) if each in self.state
        }

    def _members(self) -> list[int]:
        return [id(member) for table in self._tables for member in table.values()]

    def _take_stock(self) -> None:
        modules, self._parameters = list(self._whole.modules()), list(self._whole.parameters())
        for parameter in self._parameters:
            if parameter not in self._known:
                self._known.add(parameter)
                self.add_param_group({"params": [parameter]})
        self._tables: list[Any] = [x for each in modules for x in (each._parameters, each._modules)]
        self._stock = self._members()
        self._listed_for = None

    def _lists_of(self, group: dict[str, Any]) -> tuple[Any, ...]:
        parameters = [each for each in group["params"] if each.grad is not None]
        if not parameters:
            return ()
        means, squares, steps = ([self.state[each][key] for each in parameters] for key in _STATE)
        # As parts of one tensor, the counts of steps are advanced by one operator.
        counts = torch.stack(steps)
        for parameter, count in zip(parameters, counts, strict=True):
            self.state[parameter]["step"] = count
        return parameters, means, squares, list(counts), counts


def _fused_step(
    group: dict[str, Any],
    grads: list[Tensor],
    parameters: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    counts: Tensor,
) -> None:
    counts += 1
    update = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    options = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    first, second = group["betas"]
    update(parameters, grads, means, squares, [], steps, beta1=first, beta2=second, **options)
