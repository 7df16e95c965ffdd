"""The sentences that open a task's section. Each follows from the records, or is left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, median

from gatpos_bench.report import costs, reproduction, wording
from gatpos_bench.report import markdown as md
from gatpos_bench.report.standings import Standings, Tally, excluded_gains, full_of_duplicates
from gatpos_bench.report.without_graph import WithoutGraph
from gatpos_bench.results.leaderboard import CellResult, Leaderboard
from gatpos_bench.results.manifest import SAME_FEATURES_NOTE, DatasetFacts
from gatpos_bench.results.statistics import (
    FEWEST_SPLITS,
    SIGNIFICANCE,
    Comparison,
    Verdict,
    beyond_chance,
    corrected_t_test,
)

_ROUNDING = 1e-5
_MOST_GAPS = 3
_ANSWERS = {
    Verdict.BETTER: "The graph helps",
    Verdict.UNCLEAR: "No graph model is clearly better than the features alone",
    Verdict.WORSE: "The features alone do better",
    Verdict.NONE: "There are too few trials to say whether a graph model is needed",
}
_DOUBT = "What the graph changes may be chance"


def findings(results: Leaderboard, everywhere: Sequence[Standings]) -> list[str]:
    """Each is markdown."""
    tally = Tally(everywhere)
    over_splits = [standings for standings in tally.tested if not standings.has_one_split]
    over_seeds = [standings for standings in tally.tested if standings.has_one_split]
    return [
        *_warnings(everywhere),
        *_verdicts(over_splits, tally),
        *(f"{finding} {wording.SEED_LIMIT}" for finding in _verdicts(over_seeds, tally)),
        *_not_trained(everywhere),
        *_cost(results, tally.tested),
        *_best(everywhere),
        *_need_of_graph(everywhere),
        *_published(results),
    ]


def _verdicts(tested: Sequence[Standings], tally: Tally) -> Iterator[str]:
    yield from _clear_gains(tested, tally, Verdict.BETTER, "Positions help")
    yield from _no_clear_gain(tested)
    yield from _clear_gains(tested, tally, Verdict.WORSE, "Positions can hurt")


def _clear_gains(
    tested: Sequence[Standings], tally: Tally, verdict: Verdict, claim: str
) -> Iterator[str]:
    found = [standings for standings in tested if standings.gains_judged(verdict)]
    if sure := [standings for standings in found if tally.sure(standings, verdict)]:
        details = " ".join(_details(each, tally.sure(each, verdict)) for each in sure)
        yield (
            f"**{claim} on {_where(sure)}.** {details} These counts have {tally.correction}."
            + _on_duplicates(sure)
        )
    if unsure := [standings for standings in found if not tally.sure(standings, verdict)]:
        details = " ".join(_details(each, each.gains_judged(verdict)) for each in unsure)
        yield (
            f"**Some crosses did {verdict} on {_where(unsure)}, which among so many may be "
            f"chance.** {details} None of these withstands {tally.correction}."
            + _on_duplicates(unsure)
        )


def _details(standings: Standings, gains: Sequence[Comparison]) -> str:
    amounts = md.text(standings.amounts([abs(gain.gain) for gain in gains]))
    who = md.listing([gain.model for gain in gains], most=2)
    return (
        f"On {md.text(standings.dataset)}, {len(gains)} of "
        f"{wording.count(len(standings.tested_gains), 'cross')} did {gains[0].verdict} than the "
        f"control, by {amounts} ({who})."
    )


def _on_duplicates(found: Sequence[Standings]) -> str:
    return "".join(
        f" Most test {items} of {md.listing(datasets)} have a duplicate in training."
        for items, datasets in full_of_duplicates(found).items()
    )


def _no_clear_gain(tested: Sequence[Standings]) -> Iterator[str]:
    if found := [standings for standings in tested if not standings.gains_judged(Verdict.BETTER)]:
        yield (
            f"**No cross is clearly better than its control on {_where(found)}.** The intervals "
            f"exclude gains above {md.text(excluded_gains(found))}"
            + (", depending on the dataset." if len(found) > 1 else ".")
        )


def _not_trained(everywhere: Sequence[Standings]) -> Iterator[str]:
    cells = [result.cell for each in everywhere for result in each.ranking if result.not_trained]
    if names := [f"{cell.row} on {cell.dataset}" for cell in cells]:
        yield f"**Not trained, and so in no verdict:** {md.listing(names, most=6)}."


def _cost(results: Leaderboard, tested: Sequence[Standings]) -> Iterator[str]:
    """Each dataset counts once, or a few cheap ones with many crosses would decide."""
    epochs, trials = (
        [median(ratios) for each in tested if (ratios := list(_ratios(results, each, field)))]
        for field in ("seconds_per_epoch", "seconds")
    )
    if epochs and trials:
        yield (
            f"**A cross takes {median(trials):.1f} times as long as its control to train**, and "
            f"{median(epochs):.1f} times as long for an epoch. These are medians over "
            f"{wording.count(len(trials), 'dataset')}, each the median of the pairs that ran on "
            "the same kind of machine."
        )


def _ratios(results: Leaderboard, standings: Standings, field: str) -> Iterator[float]:
    for cross in (results.cells[cell] for cell in standings.gains):
        if cross.is_rankable and cross.control:
            pair = cross, results.cells[cross.control]
            machine = costs.commonest_machine(pair)
            own, control = (costs.typical_on(machine, result, field) for result in pair)
            if own and control:
                yield own / control


def _best(everywhere: Sequence[Standings]) -> Iterator[str]:
    wins = defaultdict(list)
    for standings in everywhere:
        for best in standings.leaders:
            scope = best.scope and f", among rows of the {best.scope},"
            wins[f"{best.cell.row}{scope}"].append(standings)
    if wins:
        winners = sorted(wins.items(), key=lambda winner: -len(winner[1]))
        where = "; ".join(f"{md.text(row)} on {_names(won)}" for row, won in winners)
        yield f"**Best by validation score:** {where}."


def _published(results: Leaderboard) -> Iterator[str]:
    for source, pairings in reproduction.by_source(results).items():
        if any(pairing.difference is not None for pairing in pairings):
            link = f"[{md.text(source)}]({reproduction.PATH})"
            yield f"**Beside {link}.** {reproduction.tally(pairings)}"


def _where(found: Sequence[Standings]) -> str:
    """All of them were tested in the same way."""
    return wording.split_marked(_names(found), found[0].has_one_split)


def _names(found: Sequence[Standings]) -> str:
    return md.listing([standings.dataset for standings in found])


def _warnings(everywhere: Sequence[Standings]) -> Iterator[str]:
    """What a reader must know before using any model of a dataset."""
    stuck = []
    for standings in everywhere:
        if not (facts := standings.facts) or not (rows := standings.measured):
            continue
        if not _beats_constant(rows[0], facts):
            yield _like_a_constant(rows[0], facts)
        elif (f1 := rows[0].other_test_score("f1")) and facts.classes:
            yield _imbalanced(rows[0], facts, f1.mean)
        if SAME_FEATURES_NOTE in facts.notes:
            stuck += [row.cell for row in rows if not _is_above_constant(row, facts)]
    if stuck:
        datasets = md.listing(cell.dataset for cell in stuck)
        yield (
            f"**Some models cannot learn on {datasets}**, where all nodes have the same features. "
            "A layer that only averages them, as `cnn` does with any positions, gives every node "
            "the same output. These did no better than a constant on at least one: "
            f"{md.listing(sorted({str(cell.row) for cell in stuck}), most=6)}."
        )


def _need_of_graph(everywhere: Sequence[Standings]) -> Iterator[str]:
    judged = [(each, pair.gain) for each in everywhere if (pair := WithoutGraph.of(each))]
    tested = [each for _, each in judged if each.verdict is not Verdict.NONE]
    sure = beyond_chance(tested)
    by_answer = defaultdict(list)
    for standings, each in judged:
        is_doubtful = each.is_clear and each not in sure
        by_answer[_DOUBT if is_doubtful else _ANSWERS[each.verdict]].append((standings, each))
    for answer in (*_ANSWERS.values(), _DOUBT):
        if found := by_answer[answer]:
            gaps = "; ".join(_gap(*each, is_named=len(found) > 1) for each in found[:_MOST_GAPS])
            example = "for example, " if len(found) > _MOST_GAPS else ""
            text = (
                f"**{answer} on {md.listing([standings.dataset for standings, _ in found])}.** "
                f"Of the best models with and without edges, {example}{gaps}."
            )
            if len(tested) > 1 and found[0][1].is_clear:
                text += f" This has Holm's correction for {len(tested)} datasets."
            if wording.any_over_seeds(each for _, each in found):
                text += f" {wording.SEED_LIMIT}"
            yield text


def _gains_over_constant(row: CellResult, facts: DatasetFacts) -> list[float]:
    by_split = row.by_split("test_score").values()
    return [facts.scale.sign * (fmean(scores) - facts.majority_score) for scores in by_split]


def _is_above_constant(row: CellResult, facts: DatasetFacts) -> bool:
    return fmean(_gains_over_constant(row, facts)) > _ROUNDING * facts.scale.size


def _beats_constant(row: CellResult, facts: DatasetFacts) -> bool:
    """Clearly, if there are splits enough for a test."""
    if not _is_above_constant(row, facts):
        return False
    gains = _gains_over_constant(row, facts)
    if len(gains) < FEWEST_SPLITS:
        return True
    return corrected_t_test(gains, facts.test_share / facts.train_share).p_value < SIGNIFICANCE


def _like_a_constant(best: CellResult, facts: DatasetFacts) -> str:
    score = fmean(map(fmean, best.by_split("test_score").values()))
    return (
        f"**On {md.text(best.cell.dataset)}, the best model is not clearly better than a "
        f"constant.** {md.text(best.cell.row)} scores {facts.scale.text(score)} in "
        f"{md.text(wording.metric_label(facts))}, and the {md.text(facts.majority_name)} "
        f"{facts.scale.text(facts.majority_score)}."
    )


def _imbalanced(best: CellResult, facts: DatasetFacts, f1: float) -> str:
    """Only imbalanced classes have an F1 among their other scores."""
    outcome = f"has an F1 of {100 * f1:.1f}" if f1 else "never finds the positive class"
    is_weighted = best.finished[0].settings.get("train.class_weights") == "balanced"
    advice = " With `train.class_weights=balanced`, a model names rare classes more often."
    return (
        f"**The classes of {md.text(best.cell.dataset)} are imbalanced.** If its likeliest class "
        f"is taken for its answer, the best model, {md.text(best.cell.row)}, {outcome}."
        + ("" if is_weighted else advice)
    )


def _gap(standings: Standings, comparison: Comparison, is_named: bool) -> str:
    amount = standings.scale.text(abs(comparison.gain), brief=True)
    where = wording.split_marked(md.text(standings.dataset), comparison.is_tested_over_seeds)
    text = (
        f"{md.text(comparison.model)} is {amount} {md.text(standings.unit_of_gains)} "
        f"{'ahead of' if comparison.gain >= 0 else 'behind'} {md.text(comparison.other)}"
    )
    if is_named or comparison.is_tested_over_seeds:
        text += f" on {where}"
    if comparison.verdict is Verdict.UNCLEAR:
        text += f", and gains at most {standings.scale.text(comparison.high or 0, brief=True)}"
    return text
