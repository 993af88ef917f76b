"""How a search went: its highest score so far, trial by trial, and how much each key mattered."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import yaml

from pipeline.runs.run_files import SEARCH_RESULTS

MAX_RISES = 6  # the most new highest scores that a line of text lists
TRIALS_PER_KEY = 10  # a search with fewer trials for each key counts as short
FEW_TRIALS = "With so few trials, the shares are little more than a guess."


@dataclass(frozen=True)
class History:
    """The trials of a search. Jobs are numbered from 0, but people see trials counted from 1."""

    metric: str
    scores: Mapping[int, float]  # by job; a failed trial has none
    words: Mapping[int, Sequence[str]]  # by job: the overrides that the trial was given
    importance: Mapping[str, float]  # by key, the largest share first; empty if unknown

    @property
    def leader(self) -> int:
        """The number of the first job that reached the highest score."""
        return max(sorted(self.scores), key=self.scores.__getitem__)

    @property
    def is_short(self) -> bool:
        """In a short search, a key can seem important because it varied with one that is."""
        return len(self.scores) < TRIALS_PER_KEY * len(self.importance)

    def highest(self) -> dict[int, float]:
        """Returns the highest score so far, after each job."""
        jobs = sorted(self.scores)
        so_far = itertools.accumulate((self.scores[job] for job in jobs), max)
        return dict(zip(jobs, so_far, strict=True))

    def lines(self) -> dict[str, list[str]]:
        """Returns the lines for the terminal, by their heading."""
        rises: dict[float, int] = {}
        for job, score in self.highest().items():
            rises.setdefault(score, job)
        steps = [f"{score:.4f} (trial {job + 1})" for score, job in rises.items()]
        if len(steps) > MAX_RISES:
            steps = [steps[0], "…", *steps[2 - MAX_RISES :]]
        found = {
            "Search": [
                f"highest {self.metric} so far: {' → '.join(steps)}",
                f"trial {self.leader + 1} had {' '.join(self.words[self.leader])}",
                "The highest of many scores is partly luck, so expect less on new data.",
            ]
        }
        if self.importance:
            shares = [f"{key} {share:.0%}" for key, share in self.importance.items()]
            found["Mattered"] = [f"{', '.join(shares)} (a rough share of the score's variation)"]
            if self.is_short:
                found["Mattered"].append(FEW_TRIALS)
        return found

    def results_file(self) -> dict[str, bytes]:
        """Returns the search's result, laid out as Hydra's own sweeper writes it."""
        pairs = (word.partition("=") for word in self.words[self.leader])
        results = {
            "name": "optuna",
            "best_params": {key: _value(text) for key, _, text in pairs},
            "best_value": self.scores[self.leader],
            "metric": self.metric,
            "importance": dict(self.importance),
        }
        text = yaml.safe_dump(results, sort_keys=False, allow_unicode=True)
        return {SEARCH_RESULTS: text.encode()}


def _value(text: str) -> object:
    """Returns a number as a number, and anything else as it was typed."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return text
