"""How a search went: its highest score so far, trial by trial, and how much each key mattered."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import yaml

from pipeline.runs.run_files import SEARCH_RESULTS

if TYPE_CHECKING:
    from pipeline.plots.canvas import Drawing

MAX_RISES = 6  # in a line of text
MAX_KEYS = 10  # in the plot
TRIALS_PER_KEY = 10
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
        return max(sorted(self.scores), key=self.scores.__getitem__)

    @property
    def is_short(self) -> bool:
        """In a short search, a key can seem important because it varied with one that is."""
        return len(self.scores) < TRIALS_PER_KEY * len(self.importance)

    def highest(self) -> dict[int, float]:
        """Returns the highest score so far, after each job."""
        jobs = sorted(self.scores)
        return dict(
            zip(jobs, itertools.accumulate((self.scores[job] for job in jobs), max), strict=True)
        )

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

    def drawing(self) -> "Drawing":
        """Returns the plot `search`: the score of each trial, and the importance of each key."""
        from matplotlib.ticker import MaxNLocator, PercentFormatter

        from pipeline.plots.canvas import Canvas, Drawing
        from pipeline.plots.style import GRID, colour, label_text, point_style

        canvas = Canvas(
            f"The search reached {self.scores[self.leader]:.4f} in trial {self.leader + 1}"
        )
        ax = canvas.axes((0.09, 0.12, 0.55 if self.importance else 0.86, 0.68))
        highest = self.highest()
        trials = [job + 1 for job in highest]
        ax.plot(trials, [self.scores[job] for job in highest], **point_style(0), label="a trial")
        ax.step(trials, list(highest.values()), colour(1), where="post", label="highest so far")
        ax.set(xlabel="trial", ylabel=self.metric)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.grid(color=GRID)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.2)
        if self.importance:
            shares = dict(itertools.islice(self.importance.items(), MAX_KEYS))
            ax = canvas.axes((0.70, 0.12, 0.26, 0.68))
            ax.barh(range(len(shares)), list(shares.values()), 0.4, color=colour(1))
            for row, (key, share) in enumerate(shares.items()):
                ax.text(0.02, row - 0.25, f"{label_text(key, 26)}  {share:.0%}", size=11)
            ax.set(xlim=(0, 1), ylim=(max(len(shares), 5) - 0.5, -0.7), yticks=[])
            ax.set_title("How much each key mattered", size=12, loc="left")
            ax.set_xlabel("share of the score's variation")
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        subtitle = f"{len(self.scores):,} finished trials. The highest score is partly luck."
        return Drawing(canvas, f"{subtitle} {FEW_TRIALS}" if self.is_short else subtitle)


def _value(text: str) -> object:
    """Returns a number as a number, and anything else as it was typed."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return text
