"""The verdict across datasets, against SciPy and against simulated luck."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pipeline.reports.comparison import ranks
from pipeline.reports.comparison.comparison import SweepJobs, tabulate
from pipeline.runs.stored_run import ROWS, SEEDLESS
from tests.reports.made_up import job, table


def on_files(scores, data=lambda n: {"dataset.path": f"{n}.csv"}, rows=str):
    """Returns a job for each score. `scores` has a line for each dataset, and NaN has failed."""
    return [
        job(
            {"dataset.name": "file", "dataset.val_fraction": "0.5", "train.name": "abcdefgh"[k]}
            | {"dataset.label": "class"}
            | data(n),
            {"val/accuracy": score, "test/accuracy": 1 - score, "data/test_rows": 100},
            "FAILED" if np.isnan(score) else "FINISHED",
            **{ROWS: rows(n), SEEDLESS: "true"},
        )
        for (n, k), score in np.ndenumerate(np.array(scores, float))
    ]


def ahead(datasets, configs=2):
    """Returns scores by which the first config is ahead of the second, and so on, everywhere."""
    return 0.9 - np.outer(np.linspace(0.01, 0.05, datasets), np.arange(configs))


@pytest.mark.parametrize("decimals", [2, 8], ids=["with ties", "without"])
def test_mean_ranks_and_p_values_are_scipys(decimals):
    scores = np.random.default_rng(0).normal([0.86, 0.82, 0.8], 0.02, (9, 3)).round(decimals)
    found = table(on_files(scores)).ranks
    expected = stats.rankdata(-scores, axis=1).mean(axis=0)
    assert found.mean_ranks == pytest.approx(dict(zip("abc", expected, strict=True)))
    pairs = list(itertools.combinations(range(3), 2))
    raw = [stats.wilcoxon((scores[:, a] - scores[:, b]).round(10)).pvalue for a, b in pairs]
    holm = [min(1, max(q * sum(r >= q for r in raw) for q in raw if q <= p)) for p in raw]
    assert [found.p_value("abc"[a], "abc"[b]) for a, b in pairs] == pytest.approx(holm)


def test_the_signed_rank_test_is_exact_on_many_datasets():
    leads = np.random.default_rng(0).normal(0.3, 1, 45)
    expected = stats.wilcoxon(leads, method="exact").pvalue
    assert ranks.signed_rank_test(leads) == pytest.approx(expected)


@pytest.mark.parametrize(("configs", "needed"), [(2, 6), (3, 7), (4, 8)])
def test_a_config_that_wins_everywhere_is_best_only_on_enough_datasets(configs, needed):
    assert table(on_files(ahead(needed, configs))).ranks.winner == "a"
    assert table(on_files(ahead(needed - 1, configs))).ranks.winner is None


def test_each_line_for_programs_has_its_configs_rank():
    lines = table(on_files(ahead(6))).plain()
    found = {(line["train.name"], line["mean_rank"], line["best_overall"]) for line in lines}
    assert found == {("a", 1, True), ("b", 2, False)}


def test_test_scores_give_no_ranks():
    jobs = [replace(run, metrics={"test/accuracy": 0.5}) for run in on_files(ahead(6))]
    assert {line["mean_rank"] for line in table(jobs).plain()} == {None}


@pytest.mark.parametrize(
    "how",
    [
        {"data": lambda n: {"dataset.path": "a.csv", "dataset.pair": f"0v{n}"}},
        {"data": lambda n: {"dataset.name": "moons", "dataset.noise": str(n)}},
        {"data": lambda n: {"dataset.name": f"mnist_{n}", "dataset.source": "mnist"}},
        {"rows": lambda _: "copies of one file"},
    ],
    ids=["pairs", "generated", "mnist", "copies"],
)
def test_variations_of_the_same_rows_count_as_one_dataset(how):
    found = table(on_files(ahead(10), **how)).ranks
    assert (len(found.ranked), found.independent, found.winner) == (10, 1, None)


def test_keys_that_only_one_file_needs_do_not_make_other_configs():
    def keys(n):
        return {"dataset.path": f"{n}.csv", "dataset.drop": f"[{n}]", "dataset.label": str(n)}

    found = table(on_files(ahead(6), keys))
    assert (found.ranks.winner, found.dataset(found.rankings[0])) == ("a", "0.csv")


def test_a_margin_that_the_data_chose_does_not_make_another_config():
    jobs = on_files(ahead(6), lambda n: {"dataset.path": f"{n}.csv", "train.margin": f"{n % 2}.0"})
    plan = [run.params | {"train.margin": "auto"} for run in jobs]
    found = tabulate([SweepJobs(job({}, {}), plan, dict(enumerate(jobs)))], [], {})
    assert found.ranks.winner == "a"


def test_files_of_one_name_in_several_folders_are_independent():
    jobs = on_files(ahead(6), lambda n: {"dataset.path": f"/{n}/data.csv"})
    assert table(jobs).ranks.winner == "a"


@pytest.mark.parametrize(("datasets", "winner"), [(8, None), (14, "a")])
def test_a_dataset_with_a_failed_job_counts_against_the_leader(datasets, winner):
    scores = ahead(datasets)
    scores[0, 0] = np.nan
    found = table(on_files(scores)).ranks
    assert (len(found.left_out), found.winner) == (1, winner)


def test_the_bars_join_the_configs_that_cannot_be_told_apart():
    differing = dict.fromkeys(map(frozenset, ("ac", "ad", "ae", "be", "ce", "de")), 0.01)
    found = ranks.Ranks(dict(zip("abcde", range(5), strict=True)), differing, 20, {})
    assert found.cliques() == [["a", "b"], ["b", "c", "d"]]


def share_with_a_winner(trials, datasets, configs, decimals=8, fails=0.0, variations=1, lead=0.0):
    """Simulates configs that are equal, but for the first one's `lead`.

    The first config fails where its scores are lowest, and the variations of a file share its luck.
    """
    random, winners = np.random.default_rng(0), 0
    for _ in range(trials):
        spreads = random.uniform(0.005, 0.03, (datasets, 1, 1))
        luck = random.normal(0, spreads, (datasets, 1, configs))
        luck[..., 0] += lead
        scores = 0.8 + luck + random.normal(0, 0.002, (datasets, variations, configs))
        scores = scores.round(decimals)
        lowest = np.sort(scores[..., 0], axis=None)[int(fails * datasets * variations)]
        sources = [[line if line[0] >= lowest else None for line in file] for file in scores]
        winners += bool(ranks.of_scores("abcd"[:configs], sources).winner)
    return winners / trials


@pytest.mark.system
@pytest.mark.parametrize(("datasets", "configs"), [(6, 2), (12, 2), (10, 3)])
@pytest.mark.parametrize("how", [{}, {"decimals": 2}, {"fails": 0.2}, {"variations": 3}], ids=str)
def test_equal_configs_seldom_have_a_winner_across_datasets(datasets, configs, how):
    # Two configs come closest to 5%, so they need the most trials.
    assert share_with_a_winner(4000 if configs == 2 else 1000, datasets, configs, **how) <= 0.05


@pytest.mark.system
def test_of_all_the_ways_that_luck_can_fall_at_most_5_in_100_have_a_winner():
    sizes = np.array([1, 1, 2, 3, 3, 3, 4, 5]) / 100
    ways = [0.8 + sizes * signs for signs in itertools.product((-1, 1), repeat=len(sizes))]
    found = [table(on_files([[score, 0.8] for score in way])).ranks.winner for way in ways]
    assert 0 < np.mean([winner is not None for winner in found]) <= 0.05


def test_a_real_lead_is_found_across_datasets():
    assert share_with_a_winner(20, 15, 4, lead=0.04) >= 0.8
