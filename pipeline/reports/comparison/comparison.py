"""Runs side by side: a row for each config, and only claims that the numbers support."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pipeline.config.keys import Meaning
from pipeline.reports.comparison import labels, ranks, rows, statistics, verdicts
from pipeline.reports.comparison.ranks import Ranks
from pipeline.reports.comparison.rows import PredictionsById, Row
from pipeline.reports.comparison.verdicts import Ranking
from pipeline.reports.comparison.wording import Wording
from pipeline.runs.stored_run import PARENT, SPLIT, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened
from pipeline.validation import has_meaning

RATE = "train.learning_rate"
RATE_CANNOT_MATTER = (
    "From zero weights with no margin, the learning rate only rescales the weights, so every "
    "rate predicts the same. It matters with train.init=random or train.margin."
)
NOT_A_TEST = "* No rows were held out for it, so this is a score on the training data, not a test."
IMBALANCED = (
    "The classes are imbalanced, so a model that ignores a rare one can have the highest "
    "accuracy. `perceptron compare --metric auto` does not reward that."
)
REWARDS_ERRORS = (
    "A higher {} counts as better, but wrong predictions increase it. If it is a loss, make the "
    "function return its negative."
)
NOT_HELD_OUT = "No rows were held out."
UNVERIFIED_MARK = "†"
SEEN = "train/examples_seen"
UPDATES = ("train/updates", "data/mistake_bound")
SEPARABILITY = ("data/separable", "data/max_margin")


@dataclass(frozen=True)
class SweepJobs:
    """A sweep with its plan and its jobs. A job is known by its position in the plan."""

    run: StoredRun
    plan: Sequence[Mapping[str, str]]  # the params of each job's config, as this release reads it
    jobs: Mapping[int, StoredRun]
    deleted: set[int] = field(default_factory=set)

    @cached_property
    def finished(self) -> dict[int, StoredRun]:
        return {position: job for position, job in self.jobs.items() if job.finished}

    @cached_property
    def unfinished(self) -> list[int]:
        return [position for position in range(len(self.plan)) if position not in self.finished]

    def state(self, position: int) -> str:
        """Returns one word for what became of a job that has no result."""
        if position in self.deleted:
            return "deleted"
        status = self.jobs[position].status if position in self.jobs else ""
        words = {"FAILED": "failed", "KILLED": "stopped", "RUNNING": "running"}
        return words.get(status, "missing")

    @cached_property
    def swept_keys(self) -> list[str]:
        plan = labels.with_auto_in_common(self.plan)
        return labels.varying([rows.config_settings(params) for params in plan])

    def configs_without_result(self) -> list[list[int]]:
        """Returns the positions of the jobs of each config that has no finished job."""
        found = defaultdict(list)
        for position in self.unfinished:
            found[self.config_at(position)].append(position)
        for position in self.finished if found else ():
            found.pop(self.config_at(position), None)
        return list(found.values())

    def config_at(self, position: int) -> frozenset[tuple[str, str]]:
        """Returns a value that is equal for jobs that differ only in their seeds."""
        return frozenset(rows.config_settings(self.plan[position]).items())


@dataclass(frozen=True)
class Comparison:
    """The table of some sweeps and runs, with the verdicts and notes that stand under it."""

    keys: list[str]  # the settings that vary
    rows: list[Row]
    rankings: list[Ranking]  # one for each dataset
    sweeps: Sequence[SweepJobs]
    predictions: PredictionsById
    test_note_by_id: Mapping[str, str]  # what must be said beside each run's test score
    columns: Sequence[str] = ()  # further stored results that the user has asked for
    digits: int = 4  # the decimals of a score

    def with_columns(self, words: Sequence[str]) -> "Comparison":
        """Adds stored results. A word such as `f1` stands for all that end in it."""
        runs = [run for row in self.rows for run in row.runs]
        stored = {name for run in runs for name in run.metrics}
        stored |= {key for run in runs for key in labels.tuned_params(run)}
        columns = []
        for word in words:
            found = [name for name in stored if word in (name, name.partition("/")[2])]
            if not found:
                choices = listed(sorted(stored), 60)
                raise BadInput(f"No run has stored {shortened(word)}. Choose from: {choices}.")
            columns += sorted(found, key=lambda name: (name.startswith("test/"), name))
        return replace(self, columns=columns)

    @cached_property
    def absent(self) -> dict[Row, str]:
        """A row without runs for each config that has no finished job, with what became of it."""
        found = {}
        for sweep in self.sweeps:
            for positions in sweep.configs_without_result():
                settings = rows.config_settings(labels.without_guesses(sweep.plan[positions[0]]))
                states = [sweep.state(position) for position in positions]
                row = Row(settings, [], unfinished=len(positions))
                found[row] = "failed" if "failed" in states else states[0]
        return found

    @cached_property
    def config_keys(self) -> list[str]:
        """The keys that tell the configs on one dataset apart. The others name the dataset."""
        if len(self.rankings) < 2:
            return self.keys

        def varies_on_a_dataset(key: str) -> bool:
            return any(len({row.settings.get(key) for row in r.rows}) > 1 for r in self.rankings)

        return [
            key
            for key in self.keys
            if not (key.startswith("dataset.") or key == "data")
            or (has_meaning(key, Meaning.PREPARES) and varies_on_a_dataset(key))
        ]

    @cached_property
    def _naming_keys(self) -> list[str]:
        """The config's keys, without those of `train` that follow from the learner or the data."""
        asked = [params for sweep in self.sweeps for params in sweep.plan]
        asked += [row.settings for row in self.rows if "run" in row.settings]
        on_each = ([row.settings for row in ranking.rows] for ranking in self.rankings)
        own = {key for settings in (asked, *on_each) for key in labels.varying(settings)}
        return [key for key in self.config_keys if key in own or not key.startswith("train.")]

    @cached_property
    def ranking_by_row(self) -> dict[Row, Ranking]:
        return {row: ranking for ranking in self.rankings for row in ranking.rows}

    @cached_property
    def ranks(self) -> Ranks | None:
        """The verdict across datasets, if several have validation scores of the same configs."""
        return ranks.of(self.rankings, self.shared_name)

    @cached_property
    def metrics(self) -> list[str]:
        """The results to show: the accuracies, the metric that decides, and the plugin's."""
        chosen = [ranking.metric for ranking in self.rankings]
        chosen += [name for row in self.rows for name in labels.plugin_metrics(row.runs[0])]
        names = ["train/accuracy", "val/accuracy", "test/accuracy"]
        names += [f"{part}/{metric}" for metric in chosen for part in ("val", "test")]
        return [
            name
            for name in dict.fromkeys(names)
            if self.has(name) or any(row.is_undefined(name) for row in self.rows)
        ]

    @cached_property
    def more_results(self) -> list[str]:
        """The user's columns and, if an accuracy is the same in every row, the updates."""
        accuracies = [f"{part}/accuracy" for part in ("train", "val", "test")]
        spreads = [{row.spread(name) for row in self.rows} for name in accuracies]
        means = [{round(one.mean, 12) if one else None for one in found} for found in spreads]
        is_tied = len(self.rows) > 1 and any(
            len(found) == 1 and None not in found for found in means
        )
        updates = filter(self.has, UPDATES if is_tied and self.has(UPDATES[0]) else ())
        return list(dict.fromkeys([*updates, *self.columns]))

    def has(self, metric: str) -> bool:
        return any(metric in run.metrics for row in self.rows for run in row.runs)

    def label(self, row: Row, keys: Sequence[str] | None = None) -> str:
        """Returns a row's name, made from `keys` or else from all the keys that vary."""
        chosen = self.keys if keys is None else keys
        return labels.label(row.settings, chosen) or labels.of_learner(row.settings) or "all"

    def config(self, row: Row) -> str:
        """Returns the name that tells a row from the other rows on its dataset."""
        return self.label(row, self._naming_keys)

    def shared_name(self, row: Row) -> str:
        """Returns the name that a config has on every dataset, which leaves out a run's id."""
        return self.label(row, [key for key in self._naming_keys if key != "run"])

    def dataset(self, ranking: Ranking) -> str:
        """Returns the name that tells a ranking's dataset from the other datasets."""
        return self.dataset_of(ranking.rows[0])

    def dataset_of(self, row: Row) -> str:
        keys = self._keys_by_dataset.get(labels.of_dataset(row.settings), [])
        return labels.of_dataset_with(row.settings, keys)

    @cached_property
    def _keys_by_dataset(self) -> dict[str, list[str]]:
        """For each name of a dataset, the keys that tell apart the datasets that have that name."""
        named, alike = (*self.config_keys, *labels.DATASET_NAMES), defaultdict(list)
        for row in (*self.rows, *self.absent):
            alike[labels.of_dataset(row.settings)].append(row)
        others = [key for key in self.keys if key not in named]
        return {
            name: [
                key
                for key in others
                if len({r.settings[key] for r in found if key in r.settings}) > 1
            ]
            for name, found in alike.items()
        }

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.rankings, self.ranks, self.predictions, self.config, self.dataset_of)

    def verdicts(self) -> list[str]:
        """Returns the answer in one sentence and, over several datasets, a line for each."""
        if len(self.rows) > len(self.rankings):
            return self.wording.answer()
        data_keys = [key for key in self.keys if key not in self.config_keys]
        has_other_rows = not all(has_meaning(key, Meaning.SPLITS) for key in data_keys)
        is_one_config = len(set(map(self.shared_name, self.rows))) == 1
        is_asked = has_other_rows and is_one_config and "run" not in self.keys
        return self.wording.hardest_and_easiest() if is_asked else []

    def details(self) -> list[str]:
        """Returns the numbers behind the verdicts, and what would settle those that are open."""
        return self.wording.details(self.digits)

    def notes(self) -> list[str]:
        """Returns all that is said about the table, the answer first."""
        return [*self.verdicts(), *self.details(), *self.caveats()]

    def caveats(self) -> list[str]:
        """Returns what a reader of the table must know besides the verdicts."""
        notes = [
            *self._unverified_note(),
            *(_missing_jobs_note(one) for one in self.sweeps if one.unfinished),
        ]
        if any(row.tested_on_training or row.validated_on_training for row in self.rows):
            notes.append(NOT_A_TEST)
        notes += self._distinct_notes(self.test_notes)
        notes += self._split_notes()
        if any(ranking.hides_rare_class for ranking in self.rankings):
            notes.append(IMBALANCED)
        for metric in dict.fromkeys(r.metric for r in self.rankings if r.rewards_errors):
            notes.append(REWARDS_ERRORS.format(metric))
        return notes + self._learning_rate_note()

    def test_notes(self, row: Row) -> list[str]:
        """Returns what must be said beside the test score of a row."""
        each = (run.leak_warnings or [self.test_note_by_id.get(run.id, "")] for run in row.runs)
        found = dict.fromkeys(note for notes in each for note in notes)
        return [note for note in found if note and note != NOT_HELD_OUT]  # the mark * says that

    def _split_notes(self) -> list[str]:
        """Says how the rows were split. A start that several notes have in common is said once."""
        notes = {run.tags.get(SPLIT, "") for row in self.rows for run in row.runs} - {""}
        starts = {note.partition("; ")[0] for note in notes}
        common = [f"{starts.pop()}."] if len(starts) == 1 < len(notes) else []

        def own_parts(row: Row) -> Iterable[str]:
            for note in (run.tags.get(SPLIT, "") for run in row.runs):
                rest = note.partition("; ")[2] if common else note
                yield rest[:1].upper() + rest[1:]

        return common + self._distinct_notes(own_parts)

    def _distinct_notes(self, notes_of: Callable[[Row], Iterable[str]]) -> list[str]:
        """Returns each note once. A note that only some rows have names them or their dataset."""
        having: dict[str, dict[Row, None]] = defaultdict(dict)
        for row in self.rows:
            for note in filter(None, notes_of(row)):
                having[note][row] = None
        found = []
        for note, chosen in having.items():
            whole = [one for one in self.rankings if all(row in chosen for row in one.rows)]
            if len(chosen) == len(self.rows):
                found.append(note)
            elif "run" not in self.keys and len(chosen) == sum(len(one.rows) for one in whole):
                found.append(f"On {labels.first_few(map(self.dataset, whole))}: {note}")
            else:
                found.append(f"For {labels.first_few(map(self.label, chosen))}: {note}")
        return found

    def _unverified_note(self) -> list[str]:
        to_rerun = {
            (run.id if "run" in row.settings else run.tags.get(PARENT, run.id))[:8]: None
            for row in self.rows
            for run in row.runs
            if run.is_unverified
        }
        commands = listed((f"perceptron rerun {run_id}" for run_id in to_rerun), 4)
        note = (
            f"{UNVERIFIED_MARK} Imported, not verified: these scores are the sender's unverified "
            f"claims. To verify them: {commands}"
        )
        return [note] if to_rerun else []

    def _learning_rate_note(self) -> list[str]:
        """Returns a note on the configs whose learning rate can't change a prediction."""
        unfinished = [
            sweep.plan[position] for sweep in self.sweeps for position in sweep.unfinished
        ]
        may_have_overflowed = set(map(_learner_without_rate, unfinished))
        unaffected = [
            row
            for row in self.rows
            if labels.is_plain_rule(row.settings)
            and _learner_without_rate(row.settings) not in may_have_overflowed
        ]
        if len({row.settings.get(RATE) for row in unaffected}) < 2:
            return []
        if len(unaffected) == len(self.rows) and not unfinished:
            return [RATE_CANNOT_MATTER]
        keys = [key for key in self.keys if key.startswith("train.") and key != RATE]
        names = dict.fromkeys(self.label(row, keys) for row in unaffected)
        return [f"For {labels.first_few(names)} only. {RATE_CANNOT_MATTER}"]

    def plain(self) -> list[dict[str, Any]]:
        """Returns a line for each row, with every digit, for programs to read."""
        facts = list(filter(self.has, SEPARABILITY))
        lines = [self._plain(row, facts) for row in self.rows]
        if any(run.is_imported for row in self.rows for run in row.runs):
            for line, row in zip(lines, self.rows, strict=True):
                line[labels.IMPORT_COLUMN] = labels.of_import(row.runs)
        return lines

    def _plain(self, row: Row, facts: list[str]) -> dict[str, Any]:
        line: dict[str, Any] = {key: row.settings.get(key) for key in self.keys}
        line |= {"examples_seen": row.mean(SEEN), "n": len(row.runs)}
        for name in (*self.metrics, *self.more_results):
            if name in self.metrics or self.has(name):
                line[f"{name}_mean"], line[f"{name}_std"] = row.spread(name) or (None, None)
            else:
                line[name] = row.choices(name) or None  # a param, such as `tuned.margin`
        line |= {fact: (row.spread(fact) or [None])[0] for fact in facts}
        for name in self.metrics:
            line[f"{name}_low"], line[f"{name}_high"] = self.interval(row, name) or (None, None)
        ranking = self.ranking_by_row[row]
        lead = ranking.leads.get(row)
        line |= {
            "best": row is ranking.winner,
            "p_value": lead.p_value if lead else None,
            "run": row.leading_run(ranking.metric).id,
            "metric": ranking.metric,
            "tested_on": row.tested_on,
            "unfinished": row.unfinished,
        }
        if len(self.rankings) > 1:
            found, name = self.ranks, self.shared_name(row)
            line["mean_rank"] = found and found.mean_ranks.get(name)
            line["best_overall"] = found is not None and name == found.winner
            line["p_value_overall"] = found and found.p_value(found.leader, name)
        return line

    def interval(self, row: Row, name: str) -> tuple[float, float] | None:
        """Returns the 95% interval of the row's mean of a result such as `test/f1`."""
        scores = row.run_scores(name, self.predictions)
        return statistics.interval(scores) if scores else None


def tabulate(
    sweeps: Sequence[SweepJobs],
    singles: Sequence[StoredRun],
    predictions: PredictionsById,
    metric: str | None = None,
    test_note_by_id: Mapping[str, str] | None = None,
    replayed: Mapping[str, Mapping[str, str]] | None = None,
) -> Comparison:
    """Builds the table of some sweeps and single runs.

    A sweep's jobs are pooled over their seeds, and each of the `singles` has a row of its own.
    `replayed` has, by id, the params of each single run's config as this release reads it.
    """
    jobs = [job for sweep in sweeps for job in sweep.finished.values()]
    pooled = {job.id for job in jobs}
    runs = [*jobs, *(run for run in singles if run.id not in pooled)]
    runs = _with_common_keys(runs, sweeps, replayed or {}, predictions)
    unfinished = {job: n for sweep in sweeps for job, n in _unfinished_siblings(sweep).items()}
    found = rows.of(runs[: len(jobs)], runs[len(jobs) :], unfinished)
    keys = _keys_to_show(sweeps, found)
    shown = {tuple(labels.shown(key, row.settings.get(key, "")) for key in keys) for row in found}
    if len(shown) < len(found) and len({row.version for row in found}) > 1:
        # A file has changed between runs, or two files have the same name.
        found = [replace(row, settings={**row.settings, "data": row.version[:8]}) for row in found]
        keys.append("data")
    by_dataset = defaultdict(list)
    for row in found:
        by_dataset[row.dataset_key].append(row)
    rankings = [verdicts.rank(rivals, predictions, metric) for rivals in by_dataset.values()]
    return Comparison(keys, found, rankings, sweeps, predictions, test_note_by_id or {})


def _with_common_keys(
    runs: Sequence[StoredRun],
    sweeps: Sequence[SweepJobs],
    replayed: Mapping[str, Mapping[str, str]],
    predictions: PredictionsById,
) -> list[StoredRun]:
    """Returns the runs with params that can be compared, whichever release stored each of them."""
    configs = dict(replayed)
    for sweep in sweeps:
        configs |= {job.id: sweep.plan[n] for n, job in sweep.jobs.items() if n < len(sweep.plan)}
    newer = {key for run in runs for key in configs.get(run.id, {}).keys() - run.params.keys()}
    runs = [rows.with_todays_keys(run, configs.get(run.id, run.params)) for run in runs]
    common = labels.with_auto_in_common([run.params for run in runs])
    runs = [replace(run, params=dict(params)) for run, params in zip(runs, common, strict=True)]
    newer = {k for k in newer if k.startswith("dataset.") and not has_meaning(k, Meaning.RECORDED)}
    if newer:
        newer -= {key for sweep in sweeps for key in sweep.swept_keys}
    return rows.without_ineffective_keys(runs, newer, predictions) if newer else runs


def _keys_to_show(sweeps: Sequence[SweepJobs], found: Sequence[Row]) -> list[str]:
    """Returns the keys that were swept, and those that differ between the runs that were named."""
    keys = {key for sweep in sweeps for key in sweep.swept_keys}
    is_one_sweep = len(sweeps) == 1 and not any("run" in row.settings for row in found)
    others = labels.varying([row.settings for row in found], within_kinds=is_one_sweep)
    keys |= {key for key in others if key in labels.DATASET_NAMES or not key.startswith("dataset.")}
    keys |= {"run" for row in found if "run" in row.settings}
    for key in others:  # another key of the data is shown only if it tells more rows apart
        about_data = [known for known in keys if known.startswith("dataset.")]
        if _count_distinct(found, [*about_data, key]) > _count_distinct(found, about_data):
            keys.add(key)
    return labels.in_order(keys)


def _count_distinct(found: Sequence[Row], keys: Sequence[str]) -> int:
    """Counts the rows that these keys tell apart. Seeds are ignored, as they are in a sweep."""
    configs = (rows.config_settings(row.settings) for row in found)
    return len({tuple(map(config.get, keys)) for config in configs})


def _unfinished_siblings(sweep: SweepJobs) -> dict[str, int]:
    """Returns, by each finished job's id, how many jobs of the same config have no result."""
    if not sweep.unfinished:
        return {}
    counts = Counter(sweep.config_at(position) for position in sweep.unfinished)
    return {job.id: counts[sweep.config_at(position)] for position, job in sweep.finished.items()}


def _missing_jobs_note(sweep: SweepJobs) -> str:
    states = Counter(map(sweep.state, sweep.unfinished))
    which = ", ".join(f"{count:,} {state}" for state, count in states.items())
    text = (
        f"Left out: {len(sweep.unfinished):,} of the {counted(len(sweep.plan), 'job')} of "
        f"{sweep.run.id[:8]} ({which})."
    )
    keys, configs = sweep.swept_keys, sweep.configs_without_result()
    absent = dict.fromkeys(labels.label(sweep.plan[positions[0]], keys) for positions in configs)
    return f"{text} No job finished for {labels.first_few(absent)}." if absent and keys else text


def _learner_without_rate(settings: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    config = rows.config_settings(settings)
    return frozenset((k, v) for k, v in config.items() if k.startswith("train.") and k != RATE)
