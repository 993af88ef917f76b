"""Verdicts in plain words: the answer in one sentence, a line for each dataset, and the details."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.reports.comparison import advice, labels, statistics
from pipeline.reports.comparison.ranks import Ranks
from pipeline.reports.comparison.rows import PredictionsById, Row
from pipeline.reports.comparison.verdicts import Ranking, common_metric
from pipeline.runtime.text import counted, for_markdown

RESTS_ON_IMPORTS = "This rests on imported results that are not verified."
NO_RANKS = "No config is best overall, because fewer than two datasets have every config's result."
UPDATES = "train/updates"
PERCENTAGES = ("accuracy", "balanced_accuracy")
# Where Markdown calls a config best. Release 0.2.0 put the name in square brackets.
CLAIM = re.compile(r"(?:^|\. )Best: (?:\\\[)?(.*?)(?:\\\])?(?:, |$)|^On .*?, (.*?) is best, ", re.M)
OVERALL_CLAIM = re.compile(r"Best overall: (.*?)(?:, |$)", re.MULTILINE)


@dataclass(frozen=True)
class Wording:
    """Puts the rankings of one table into words. `config` and `dataset` give a row's names."""

    rankings: Sequence[Ranking]
    ranks: Ranks | None
    predictions: PredictionsById
    config: Callable[[Row], str]
    dataset: Callable[[Row], str]

    @property
    def _contested(self) -> list[Ranking]:
        """The datasets on which a leader is compared with other configs."""
        return [ranking for ranking in self.rankings if ranking.leads]

    def answer(self) -> list[str]:
        """Returns the answer in one sentence and, over several datasets, a line for each."""
        lines = [_with_caveat(self._on_one(ranking), ranking.rows) for ranking in self._contested]
        if self.ranks:
            rows = (row for ranking in self.ranks.ranked for row in ranking.rows)
            lines.insert(0, _with_caveat(_overall(self.ranks), rows))
        elif len(self._contested) > 1:
            lines.insert(0, NO_RANKS)
        undecided = [r for r in self.rankings if len(r.rows) > 1 and not r.leader]
        return lines + self._said_once((r, r.no_winner_reason) for r in undecided)

    def details(self, digits: int) -> list[str]:
        """Returns the numbers behind the answer, and what would settle an answer that is open."""
        if len(self.rankings) == 1:
            [only] = self.rankings
            texts = [self._lead(only, digits), self._advice(only)] if only.leads else []
            return list(filter(None, texts))
        lines = (
            _overall_details(self.ranks, self._datasets(self.ranks.left_out)) if self.ranks else []
        )
        # Of the advice on single datasets, only what a command can follow is worth a line here.
        plans = (
            (ranking, self._advice(ranking, with_more_data=False)) for ranking in self._contested
        )
        return lines + self._said_once(plans)

    def hardest_and_easiest(self) -> list[str]:
        """Returns the answer for datasets that have one config each."""
        metric = common_metric({ranking.metric for ranking in self.rankings})
        name = f"test/{metric}"
        rows = [r.rows[0] for r in self.rankings if r.rows[0].tested_on == "test"]
        rows = sorted((row for row in rows if row.spread(name)), key=lambda row: row.mean(name))
        if len(rows) < 2:
            return []
        low, high = rows[0].mean(name), rows[-1].mean(name)
        worst, best = _scores(metric, low, high, "test ")
        if low == high:
            by_updates = self._by_updates(rows) if high == 1 else ""
            return [_with_caveat(f"Each dataset has {worst}{by_updates}.", rows)]
        hardest, easiest = (self._having(rows, name, score) for score in (low, high))
        ends = [row.run_scores(name, self.predictions) for row in (rows[0], rows[-1])]
        is_clear = all(ends) and statistics.interval(ends[0])[1] < statistics.interval(ends[1])[0]
        doubt = "" if is_clear else ", but that could be chance"
        text = f"Hardest: {hardest}, with {worst}; easiest: {easiest}, with {best}{doubt}."
        return [_with_caveat(text, rows)]

    def _by_updates(self, rows: Sequence[Row]) -> str:
        """Returns the end of a sentence, which names the datasets with most and fewest updates."""
        counts = [row.mean(UPDATES) for row in rows]
        if any(map(math.isnan, counts)) or round(min(counts)) == round(max(counts)):
            return ""
        most, fewest = (self._having(rows, UPDATES, end(counts)) for end in (max, min))
        return (
            f", but the hardest, {most}, took {counted(round(max(counts)), 'update')}, and the "
            f"easiest, {fewest}, took {min(counts):,.0f}"
        )

    def _having(self, rows: Sequence[Row], name: str, value: float) -> str:
        return labels.first_few(self.dataset(row) for row in rows if row.mean(name) == value)

    def is_true_to(self, markdown: str) -> bool:
        """Returns whether a stored summary calls each winner best once, and no other config."""
        winners = [ranking.winner for ranking in self.rankings if ranking.winner]
        rows = (row for ranking in self.rankings for row in ranking.rows)
        losers = {for_markdown(self.config(row)) for row in rows}
        losers -= {for_markdown(self.config(row)) for row in winners}
        named = ["".join(groups) for groups in CLAIM.findall(markdown)]
        overall = {for_markdown(self.ranks.winner)} if self.ranks and self.ranks.winner else set()
        is_overall_true = set(OVERALL_CLAIM.findall(markdown)) <= overall
        return len(named) == len(winners) and not losers.intersection(named) and is_overall_true

    def _on_one(self, ranking: Ranking) -> str:
        """Returns the verdict on one dataset, which is shorter if it is one of several."""
        assert ranking.leader
        leader, rival, name = ranking.leader, ranking.rival, f"val/{ranking.metric}"
        own, other = _scores(ranking.metric, leader.mean(name), rival.mean(name))
        who, scores = self.config(leader), f"{own} against {other} for {self.config(rival)}"
        where = self.dataset(leader) if self.rankings[1:] else ""
        count = statistics.held_out_rows(leader.run_scores(name, self.predictions))
        rows = counted(count, "row" if where else "validation row")
        if ranking.winner and where:
            return f"On {where}, {who} is best, {scores}."
        if ranking.winner:
            return f"Best: {who}, with {scores}, which on {rows} is more than chance."
        if ranking.tied:
            tied = labels.first_few(map(self.config, [leader, *ranking.tied]))
            return f"On {where}, a tie at {own}: {tied}." if where else f"A tie at {own}: {tied}."
        reason = ranking.no_winner_reason
        if unclear := self._unclear_leads[ranking]:
            plan = unclear.plan
            needs_only_seeds = plan and plan == advice.Plan(seeds=plan.seeds)
            is_due_to_seeds = ranking.leads[rival].low > 0 or needs_only_seeds
            cause = f"with {counted(unclear.seeds, 'seed')}" if is_due_to_seeds else f"on {rows}"
            reason = f"{cause} that could be chance"
            if is_due_to_seeds and unclear.seeds == 1:
                reason = "one seed can't rule out chance"
        if where:
            return f"On {where}, {who} leads, {scores}, but {reason}."
        return f"No clear winner: {who} did best, {scores}, but {reason}."

    @cached_property
    def _unclear_leads(self) -> dict[Ranking, advice.UnclearLead | None]:
        return {ranking: self._unclear_lead(ranking) for ranking in self.rankings}

    def _unclear_lead(self, ranking: Ranking) -> advice.UnclearLead | None:
        """Returns the lead that could be chance, unless there is none or the leader is tied."""
        if not (ranking.leader and ranking.rivals) or ranking.tied:
            return None
        name, settings = f"val/{ranking.metric}", ranking.leader.settings
        a, b = (row.run_scores(name, self.predictions) for row in (ranking.leader, ranking.rival))
        has_folds = settings.get("dataset.folds", "0") != "0"
        repeats = int(settings.get("dataset.repeats", 1)) if has_folds else 0
        return advice.UnclearLead(a, b, statistics.LEVEL / len(ranking.rivals), repeats)

    def _advice(self, ranking: Ranking, with_more_data: bool = True) -> str:
        if not (unclear := self._unclear_leads[ranking]):
            return ""
        if ranking.no_winner_reason:  # no plan would help while that stands
            return f"Even a clear lead would not win, because {ranking.no_winner_reason}."
        needs_data = ranking.leads[ranking.rival].low <= 0 and (
            not unclear.plan or unclear.plan.data > 1
        )
        if needs_data and not with_more_data:
            return ""
        return advice.in_words(unclear, int(ranking.rival.settings.get("dataset.n_samples", 0)))

    def _lead(self, ranking: Ranking, digits: int) -> str:
        assert ranking.leader
        lead, name = ranking.leads[ranking.rival], f"val/{ranking.metric}"
        value, low, high = (f"{number:.{digits}f}" for number in lead[:3])
        who, sentences = self.config(ranking.leader), []
        if not ranking.tied:
            sentences.append(
                f"In {name}, {who} leads {self.config(ranking.rival)} by {value} (95% interval "
                f"{low} to {high})."
            )
        if others := [row for row in ranking.rivals if row not in (ranking.rival, *ranking.tied)]:
            names = labels.first_few(map(self.config, others))
            sentences.append(f"These can't be told from {who} either: {names}.")
            if ranking.tied and any(ranking.leads[row].low > 0 for row in others):
                sentences.append('One seed is too few to tell: add "seed=range(5)".')
        run = ranking.leader.leading_run(ranking.metric)
        whose = f"The run of {who}" if ranking.tied else "The leader's run"
        return " ".join([*sentences, f"{whose} is {run.id[:8]}."])

    def _datasets(self, rankings: Iterable[Ranking]) -> str:
        return labels.first_few(self.dataset(ranking.rows[0]) for ranking in rankings)

    def _said_once(self, texts: Iterable[tuple[Ranking, str]]) -> list[str]:
        """Returns each text once. It names its datasets, unless it holds for all of them."""
        having = defaultdict(list)
        for ranking, text in texts:
            having[text].append(ranking)
        return [
            text if len(found) == len(self.rankings) else f"On {self._datasets(found)}: {text}"
            for text, found in having.items()
            if text
        ]


def _with_caveat(text: str, rows: Iterable[Row]) -> str:
    return f"{text} {RESTS_ON_IMPORTS}" if any(row.is_unverified for row in rows) else text


def _scores(metric: str, first: float, second: float, part: str = "") -> tuple[str, str]:
    """Returns two scores with the fewest digits that tell them apart, the first with its title.

    >>> _scores("accuracy", 0.8802, 0.7784), _scores("f1", 0.9761, 0.9758)
    (('88% accuracy', '78%'), ('F1 0.9761', '0.9758'))
    >>> _scores("accuracy", 0.9991, 0.5), _scores("cost", -1234.5, -0.001)
    (('99.9% accuracy', '50.0%'), ('cost -1234.500', '-0.001'))
    >>> _scores("accuracy", 0.6925, 0.691875)
    ('69.25% accuracy', '69.19%')
    """
    pair = (first, second)
    # A percentage is rounded after it is multiplied, and a half can then round the other way.
    whole, shift = (100, 2) if metric in PERCENTAGES else (1, 0)
    for decimals in range(2, 9):
        rounded = [round(score * whole, decimals - shift) / whole for score in pair]
        looks_exact = any(
            r in (0, 1) and abs(r - s) > 1e-12 for r, s in zip(rounded, pair, strict=True)
        )
        if not looks_exact and (rounded[0] != rounded[1] or abs(first - second) < 1e-12):
            break
    title = part + labels.of_metric(metric)
    if metric in PERCENTAGES:
        return f"{first:.{decimals - 2}%} {title}", f"{second:.{decimals - 2}%}"
    return f"{title} {first:.{decimals}f}", f"{second:.{decimals}f}"


def _overall(ranks: Ranks) -> str:
    """Returns the verdict across datasets in one sentence."""
    leader, rival, datasets = ranks.leader, ranks.rival, counted(ranks.independent, "dataset")
    own, other = ranks.mean_ranks[leader], ranks.mean_ranks[rival]
    scores = f"a mean rank of {own:.2f} against {other:.2f} for {rival}"
    if ranks.winner:
        return f"Best overall: {leader}, with {scores}, which on {datasets} is more than chance."
    missing = f", with {len(ranks.left_out):,} more left out," if ranks.left_out else ""
    reason = f"on {datasets}{missing} that could be chance"
    if ranks.independent < ranks.needed:
        reason = f"{datasets} are too few to tell"
        if ranks.independent < len(ranks.ranked):
            reason = f"{counted(ranks.independent, 'independent dataset')} "
            reason += f"{'is' if ranks.independent == 1 else 'are'} too few to tell"
    if own == other:
        tied = labels.first_few(name for name, rank in ranks.mean_ranks.items() if rank == own)
        few = f", and {reason}" if ranks.independent < ranks.needed else ""
        return f"No clear winner overall: {tied} tie at a mean rank of {own:.2f}{few}."
    return f"No clear winner overall: {leader} did best, with {scores}, but {reason}."


def _overall_details(ranks: Ranks, left_out: str) -> list[str]:
    lines = []
    if ranks.independent < ranks.needed:
        lines.append(
            f"With {len(ranks.mean_ranks):,} configs, a test across datasets needs at least "
            f"{ranks.needed} independent ones."
        )
    else:
        rival = ranks.rival
        leads, p_value = ranks.leads[rival], ranks.p_value(ranks.leader, rival)
        behind = np.isfinite(leads) & (leads < 0)
        text = (
            f"{ranks.leader} is ahead of {rival} on {counted((leads > 0).sum(), 'dataset')} and "
            f"behind on {behind.sum()} (p = {p_value:.2g}, by Wilcoxon's signed-rank test with "
            "Holm's correction)."
        )
        if ranks.winner:
            text += " The test assumes that different files have no rows in common."
        elif not left_out and (enough := ranks.datasets_to_settle(rival)):
            text += f" If that lead is real, about {enough:,} datasets should settle it."
        if others := ranks.rivals[1:]:
            text += f" These can't be told from {ranks.leader} either: {labels.first_few(others)}."
        lines.append(text)
    if ranks.independent < len(ranks.ranked):
        lines.append(
            f"Datasets made from the same rows are not independent, so the {len(ranks.ranked):,} "
            f"datasets count as {ranks.independent:,}."
        )
    if left_out:
        lines.append(
            f"The ranks leave out {left_out}, where a result is missing or in doubt. To be safe, "
            "the test counts each such dataset as the leader's largest loss."
        )
    return lines
