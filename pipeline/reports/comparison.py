"""Runs side by side: a row for each config, and only the claims that the numbers bear."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

from pipeline.runtime.text import as_csv, for_markdown, listed
from pipeline.tracking.records import Record

ACCURACIES = ("train/accuracy", "val/accuracy", "test/accuracy")
PATHS = ("dataset.path", "dataset.test_path")
# These differ between datasets or learners anyway, so they are news only within one.
IMPLIED = ("train.keep", "dataset.n_samples", "dataset.test_fraction")
RATE = "train.learning_rate"
RATE_CANNOT_MATTER = (
    "From zero weights with no margin, the learning rate only rescales the weights, so every "
    "rate predicts the same. It matters with train.init=random or train.margin."
)


class Spread(NamedTuple):
    mean: float
    std: float | None  # of the sample; one run has none

    def __str__(self) -> str:
        return f"{self.mean:.4f}" + ("" if self.std is None else f" ± {self.std:.4f}")


@dataclass(frozen=True, eq=False)
class Row:
    """The runs of one config, one for each seed."""

    settings: Mapping[str, str]
    runs: Sequence[Record]

    def spread(self, metric: str) -> Spread | None:
        if not (values := [run.metrics[metric] for run in self.runs if metric in run.metrics]):
            return None
        return Spread(statistics.mean(values), statistics.stdev(values) if values[1:] else None)

    def mean(self, metric: str) -> float:
        return spread.mean if (spread := self.spread(metric)) else math.nan

    @property
    def data(self) -> str:
        return self.runs[0].tags.get("data_sha256", "")


@dataclass(frozen=True)
class Table:
    keys: list[str]  # the settings that vary
    rows: list[Row]

    def label(self, row: Row, keys: Sequence[str] | None = None) -> str:
        chosen = self.keys if keys is None else keys
        return label({key: row.settings[key] for key in chosen if key in row.settings}) or "all"

    def has(self, metric: str) -> bool:
        return any(metric in run.metrics for row in self.rows for run in row.runs)

    def cells(self) -> list[list[str]]:
        """For people to read. The first line is the header."""
        metrics, proofs = list(filter(self.has, ACCURACIES)), self.has("data/separable")
        lines = [[*self.keys, "examples seen", "n", *metrics, *["separable"] * proofs]]
        for row in self.rows:
            answer = {1.0: "yes", 0.0: "no"}.get(row.mean("data/separable"), "")
            if margin := row.spread("data/max_margin"):
                answer += f", margin {margin.mean:.3g}"
            lines.append(
                [
                    *(_brief(row.settings.get(key, "")) for key in self.keys),
                    f"{row.mean('train/examples_seen'):,.0f}",
                    str(len(row.runs)),
                    *(str(row.spread(metric) or "") for metric in metrics),
                    *[answer] * proofs,
                ]
            )
        return lines

    def plain(self) -> list[dict[str, Any]]:
        """For programs to read, with every digit."""
        metrics = list(filter(self.has, ACCURACIES))
        facts = list(filter(self.has, ("data/separable", "data/max_margin")))
        lines = []
        for row in self.rows:
            line: dict[str, Any] = {key: row.settings.get(key) for key in self.keys}
            line |= {"examples_seen": row.mean("train/examples_seen"), "n": len(row.runs)}
            for metric in metrics:
                line[f"{metric}_mean"], line[f"{metric}_std"] = row.spread(metric) or (None, None)
            lines.append(line | {fact: (row.spread(fact) or [None])[0] for fact in facts})
        return lines

    def csv(self) -> str:
        return as_csv(self.plain())

    def markdown(self) -> str:
        header, *body = ([for_markdown(cell) for cell in line] for line in self.cells())
        lines = [f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body)]
        return "\n\n".join(["\n".join(lines), *map(for_markdown, self.notes())]) + "\n"

    def notes(self) -> list[str]:
        """Configs compete only on the same data, and only on its validation part."""
        by_data = defaultdict(list)
        for row in self.rows:
            by_data[row.data].append(row)
        notes = [self._best(rows) for rows in by_data.values() if len(rows) > 1]
        rates = {row.settings.get(RATE) for row in self.rows if not _rate_matters(row.settings)}
        return list(dict.fromkeys(notes + [RATE_CANNOT_MATTER] * (len(rates) > 1)))

    def _best(self, rows: Sequence[Row]) -> str:
        scores = {row: score for row in rows if (score := row.spread("val/accuracy"))}
        if not scores:
            return (
                "No config is named best, because the test set must not choose. Add "
                "dataset.val_fraction=0.2 to compare them on a validation part."
            )
        top = max(scores, key=lambda row: scores[row].mean)
        behind = {row: scores[top].mean - score.mean for row, score in scores.items()}
        tied = [row for row in scores if behind[row] < 1e-12]
        near = [
            row
            for row in scores
            if row not in tied and behind[row] <= max(scores[top].std or 0, scores[row].std or 0)
        ]

        def names(some: Sequence[Row]) -> str:
            return listed((f"[{self.label(row)}]" for row in some), 4, 200)

        lead = f"val/accuracy {scores[top]}"
        if len(tied) > 1:
            close = f" Within the seeds' spread of them: {names(near)}." if near else ""
            return f"A tie at val/accuracy {scores[top].mean:.4f}: {names(tied)}.{close}"
        if near:
            return (
                f"No clear winner: {names(tied)} leads with {lead}, but within the seeds' spread "
                f"of {names(near)}."
            )
        if any(score.std is None for score in scores.values()):
            return (
                f"Highest: {names(tied)}, with {lead}. One seed can't tell a win from luck: sweep "
                "the leading values with 'seed=range(5)'."
            )
        return f"Best: {names(tied)}, with {lead}."


def tabulate(jobs: Iterable[Record], singles: Iterable[Record] = ()) -> Table:
    """`jobs` that differ only in their seed share a row. Each of the `singles` has its own."""
    groups: dict[object, dict[object, Record]] = defaultdict(dict)
    for run in jobs:
        # A job that was resumed after a move read the same file from another folder.
        same = {k: PurePath(v).name if k in PATHS else v for k, v in run.params.items()}
        seed = (same.pop("seed", None), run.tags.get("weights_sha256"))  # a repeat adds no news
        groups[run.tags.get("data_sha256"), *sorted(same.items())].setdefault(seed, run)
    rows = []
    for runs in (list(group.values()) for group in groups.values()):
        rows.append(Row({k: v for k, v in runs[0].params.items() if k != "seed"}, runs))
    named = [Row({"run": f"{run.id[:8]} {run.name}", **run.params}, [run]) for run in singles]
    keys = varying([row.settings for row in rows + named])
    if len({tuple(map(row.settings.get, keys)) for row in rows}) < len(rows):  # a file changed
        rows = [Row({**row.settings, "data": row.data[:8]}, row.runs) for row in rows]
        keys.append("data")
    return Table(["run"] * bool(named) + [key for key in keys if key != "run"], rows + named)


def varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that tell configs apart, by section, with each section's name first."""
    values = defaultdict(set)
    for one in settings:
        for key, value in one.items():
            kind = one.get(f"{key.partition('.')[0]}.name") if key in IMPLIED else None
            values[key, kind].add(str(value))
    keys = {key for (key, _), seen in values.items() if len(seen) > 1}
    return sorted(keys, key=lambda key: (key == "seed", key.replace(".name", ".")))


def label(settings: Mapping[str, Any]) -> str:
    """A short name for a config.

    >>> label({"train.name": "lesson", "dataset.pair": "2v5", "train.iterations": 100})
    'lesson 2v5 iterations=100'
    """
    return " ".join(
        PurePath(str(value)).name
        if key == "dataset.path"
        else str(value)
        if key.endswith((".name", ".pair", ".source")) or key == "run"
        else f"{key if key == 'dataset.seed' else key.rpartition('.')[2]}={_brief(str(value), 3)}"
        for key, value in settings.items()
    )


def _brief(value: str, digits: int = 6) -> str:
    """A search proposes numbers with sixteen digits."""
    try:
        return f"{float(value):.{digits}g}" if len(value) > 12 and "." in value else value
    except ValueError:
        return value


def _rate_matters(settings: Mapping[str, str]) -> bool:
    return settings.get("train.init") != "zeros" or settings.get("train.margin") != "0.0"
