"""The verdict across datasets: mean ranks, and Wilcoxon's signed-rank test for each pair.

The method is Demšar's (2006), with the pairwise tests that Benavoli et al. (2016) recommend. Only
validation scores count, as in the verdict on one dataset.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from pipeline.model import Array
from pipeline.reports.comparison.rows import Row
from pipeline.reports.comparison.statistics import LEVEL, holm
from pipeline.reports.comparison.verdicts import Ranking

DECIMALS = 12  # scores that agree to so many decimals are tied, whatever the order of their sums


@dataclass(frozen=True, eq=False)
class Ranks:
    """How two or more configs rank over two or more datasets. A config is known by its name."""

    mean_ranks: dict[str, float]  # the best comes first. Rank 1 is the highest score on a dataset
    p_values: dict[frozenset[str], float]  # with Holm's correction. Empty with too few datasets
    independent: int  # the number of ranked datasets, if variations of the same rows count as one
    leads: dict[str, Array]  # the leader's over each other config. A missing result is -infinity
    ranked: Sequence[Ranking] = ()  # the datasets that the mean ranks are taken over
    left_out: Sequence[Ranking] = ()  # the datasets that lack a result

    @property
    def needed(self) -> int:
        """The fewest independent datasets on which the test can tell two of the configs apart."""
        return datasets_needed(len(self.mean_ranks))

    @property
    def leader(self) -> str:
        return next(iter(self.mean_ranks))

    @property
    def rivals(self) -> list[str]:
        """The configs that can't be told from the leader, the best first."""
        return [name for name in list(self.mean_ranks)[1:] if not self.differ(self.leader, name)]

    @property
    def rival(self) -> str:
        """The config that the verdict sets against the leader."""
        return (self.rivals or list(self.mean_ranks)[1:])[0]

    @property
    def winner(self) -> str | None:
        return None if self.rivals else self.leader

    def p_value(self, a: str, b: str) -> float | None:
        return self.p_values.get(frozenset((a, b)))

    def differ(self, a: str, b: str) -> bool:
        return self.p_values.get(frozenset((a, b)), 1) < LEVEL

    def datasets_to_settle(self, rival: str) -> int | None:
        """Returns how many datasets would find a lead like this one with a power of 80%."""
        leads, pairs = self.leads[rival], math.comb(len(self.mean_ranks), 2)
        ranks, signs = midranks(np.abs(leads[leads != 0])), np.sign(leads[leads != 0])
        if signs @ ranks <= 0:
            return None
        z = signs @ ranks / math.sqrt(ranks @ ranks)  # it grows with the root of their number
        needed = NormalDist().inv_cdf(1 - LEVEL / pairs / 2) + NormalDist().inv_cdf(0.8)
        return math.ceil(len(leads) * (needed / float(z)) ** 2)

    def cliques(self) -> list[list[str]]:
        """Returns the bars of a critical-difference diagram.

        Each is a longest stretch of configs, in the order of their ranks, of which no two differ.
        """
        names, found, covered = list(self.mean_ranks), [], 0
        for start in range(len(names)):
            end = max(covered, start + 1)
            while end < len(names) and not any(
                self.differ(name, names[end]) for name in names[start:end]
            ):
                end += 1
            if end > max(covered, start + 1):
                found.append(names[start:end])
            covered = end
        return found


def of(rankings: Sequence[Ranking], name_of: Callable[[Row], str]) -> Ranks | None:
    """Returns None unless two datasets have validation scores of the same configs."""
    rankings = [r for r in rankings if not any(row.validated_on_training for row in r.rows)]
    names = list(dict.fromkeys(name_of(row) for ranking in rankings for row in ranking.rows))
    scores = {}
    for ranking in rankings:
        found = {name_of(row): row.mean(f"val/{ranking.metric}") for row in ranking.rows}
        if len(found) == len(ranking.rows) == len(names) and not ranking.no_winner_reason:
            scores[ranking] = np.round([found[name] for name in names], DECIMALS)
    if len(names) < 2 or len(scores) < 2:
        return None

    sources = [[scores.get(ranking) for ranking in source] for source in _by_source(rankings)]
    left_out = [ranking for ranking in rankings if ranking not in scores]
    return replace(of_scores(names, sources), ranked=list(scores), left_out=left_out)


def of_scores(names: Sequence[str], sources: Sequence[Sequence[Array | None]]) -> Ranks:
    """Ranks and tests the configs. Each source is a list of datasets that vary the same rows.

    A dataset is given as the score of each config, or as None if it lacks a result.
    """
    usable = [[scores for scores in source if scores is not None] for source in sources]
    by_source = [np.mean([midranks(-s) for s in source], axis=0) for source in usable if source]
    mean_ranks = np.mean(by_source, axis=0).round(DECIMALS)
    order = np.argsort(mean_ranks, kind="stable").tolist()

    p_values, of_leader = {}, {}
    if len(by_source) >= datasets_needed(len(names)):
        # The results that are missing may be those that a config would have lost by the most.
        whole = [s for s, source in zip(usable, sources, strict=True) if len(s) == len(source)]
        means = np.array([np.mean(source, axis=0) for source in whole]).reshape(-1, len(names))
        lost = np.full(len(sources) - len(whole), -math.inf)
        for a, b in itertools.combinations(order, 2):
            leads = np.concatenate([(means[:, a] - means[:, b]).round(DECIMALS), lost])
            if a == order[0]:
                of_leader[names[b]] = leads
            is_ahead = mean_ranks[a] < mean_ranks[b]
            p_values[frozenset((names[a], names[b]))] = signed_rank_test(leads) if is_ahead else 1
    return Ranks(
        mean_ranks={names[place]: float(mean_ranks[place]) for place in order},
        p_values=dict(zip(p_values, holm(list(p_values.values())), strict=True)),
        independent=len(by_source),
        leads=of_leader,
    )


def _by_source(rankings: Sequence[Ranking]) -> list[list[Ranking]]:
    """Groups the datasets that are variations of the same rows, and so are not independent."""
    groups: list[tuple[set[object], list[Ranking]]] = []
    for ranking in rankings:
        ids, members = {one for row in ranking.rows for one in row.source_ids}, [ranking]
        for related in [group for group in groups if group[0] & ids]:
            groups.remove(related)
            ids, members = ids | related[0], related[1] + members
        groups.append((ids, members))
    return [members for _, members in groups]


def datasets_needed(configs: int) -> int:
    """Returns the fewest datasets on which a config that wins them all passes the test.

    >>> [datasets_needed(configs) for configs in (2, 3, 4, 6, 10)]
    [6, 7, 8, 10, 11]
    """
    return math.floor(math.log2(2 * math.comb(configs, 2) / LEVEL)) + 1


def midranks(values: Array) -> Array:
    """Returns each value's rank, from 1 for the lowest. Equal values share the mean of their ranks.

    >>> midranks(np.array([5, 1, 5, 9])).tolist()
    [2.5, 1.0, 2.5, 4.0]
    """
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[position])


def signed_rank_test(leads: Array) -> float:
    """Returns Wilcoxon's exact two-sided p-value, or 1 if the leads are mostly negative.

    Leads of zero are dropped. SciPy's function is slow to import, and not exact with many ties.
    """
    leads = leads[leads != 0]
    doubled = (2 * midranks(np.abs(leads))).astype(int)  # a shared rank may end in a half
    at_most = _rank_sum_distribution(tuple(sorted(doubled.tolist())))
    return min(1.0, 2 * float(at_most[doubled[leads < 0].sum()]))


@lru_cache(maxsize=256)
def _rank_sum_distribution(ranks: tuple[int, ...]) -> Array:
    """Returns, for each sum, the chance of at most that sum if a coin decides on each rank."""
    chances = np.ones(1)
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return chances.cumsum()
