"""The ``compare`` command."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

from typer import Argument, Exit, Option

from gatpos_bench.cli import options
from gatpos_bench.results.store import DEFAULT_OUT
from gatpos_bench.support.console import complain


class FailOn(StrEnum):
    WORSE = "worse"
    NOT_BETTER = "not-better"


def compare(
    model: Annotated[
        str,
        Argument(metavar="A", help="A row, such as 'cnn+sage (frozen)', an embedder or a layer."),
    ],
    other: Annotated[str, Argument(metavar="B", help="What to compare it with.")],
    format_: options.TableOrJson = options.Shown.TABLE,
    fail_on: Annotated[
        FailOn | None,
        Option(help="Exit with 1 if A is clearly worse somewhere, or unless it is clearly better."),
    ] = None,
    against: options.Against = None,
    out: options.Out = DEFAULT_OUT,
) -> None:
    """Say whether A is better than B, on each dataset and over all."""
    from gatpos_bench.api.results import comparison_frame, comparisons, describe_comparisons
    from gatpos_bench.results.statistics import Verdict, beyond_chance

    found = comparisons(model, other, out, against)
    if format_ is options.Shown.JSON:
        print(comparison_frame(found).to_json(orient="records", indent=2))
    else:
        print(describe_comparisons(found))
    # A job that looks at many datasets would otherwise often fail by chance.
    verdicts = {each.verdict for each in beyond_chance(found)}
    if fail_on and all(each.verdict is Verdict.NONE for each in found):
        complain("there are too few trials for any verdict, so --fail-on cannot pass")
    elif fail_on and Verdict.WORSE in verdicts:
        complain(f"{model} is worse than {other}, also after Holm's correction")
    elif fail_on is FailOn.NOT_BETTER and Verdict.BETTER not in verdicts:
        complain(f"{model} is nowhere better than {other} after Holm's correction")
    else:
        return
    raise Exit(1)
