"""The Markdown on a run's Overview in the MLflow UI.

The UI shows about five lines until it is asked for more, so the result and the links come first.

People may edit it there. So our part stands between two comments, and the second holds its digest:
only a part that is still as we wrote it is ever replaced.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence

from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.text import answers, tables
from pipeline.runs.stored_run import DESCRIPTION, PARENT, RERUN_OF, RUN_ID, StoredRun
from pipeline.runtime.text import counted, printable, shortened
from pipeline.store import views

MAX_LENGTH = 7600  # of MLflow's 8,000. Links may grow when a run is imported
MAX_LINES = 40  # of each list, and of the table
OURS = re.compile(r"<!-- perceptron -->\n\n(.*?)\n\n<!-- (\w{8}) -->", re.DOTALL)
ACTIVE = re.compile(r"[\\`<>|&~$@]|:(?=\S)|(?<=www)\.|\.(?=\.\.)", re.IGNORECASE)


def escaped(text: str) -> str:
    r"""The UI's Markdown has no `\<`, and makes links and pictures of bare words.

    >>> print(escaped("<b> [a_b](http://x) *"))
    &#60;b&#62; \[a_b\](http&#58;//x) \*
    """
    text = ACTIVE.sub(lambda found: f"&#{ord(found[0])};", printable(text))
    return re.sub(r"([*\[\]]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


def of_run(run: StoredRun, sections: Mapping[str, Sequence[str]], causes: Sequence[str]) -> str:
    links = {"Plots and files": views.of_run(run.experiment_id, run.id, "/artifacts")}
    if PARENT in run.tags:
        links["Its sweep"] = views.of_run(run.experiment_id, run.tags[PARENT])
    state = answers.trouble(run)
    if run.status == "RUNNING":
        state = ["There is no result yet: this is still running, or it was stopped."]

    def blocks(most: int) -> list[str]:
        said = {
            heading: f"**{heading}** " + "\n".join(_some(lines, most))
            for heading, lines in sections.items()
        }
        result = [*_of_rerun(run, causes, most), *_some(state, 1), said.pop("Test", "")]
        return [*result, _links(links), *said.values(), *_command(run)]

    return _fitted(run, blocks)


def of_sweep(
    sweep: StoredRun,
    table: Comparison,
    jobs: Sequence[StoredRun],
    causes: Sequence[str],
    links: Mapping[str, str],
) -> str:
    links = dict(links)
    for contest in table.contests if len(table.contests) <= answers.MAX_DATASETS else []:
        if contest.leader:
            where = f" on {shortened(table.dataset(contest))}" if table.contests[1:] else ""
            run = contest.leader.leading_run(contest.metric)
            links[f"Leading run{where}"] = views.of_run(run.experiment_id, run.id)
    links["Plots and files"] = views.of_run(sweep.experiment_id, sweep.id, "/artifacts")
    verdicts, scores, failures = (
        table.verdicts(),
        answers.test_scores(table),
        answers.failures(sweep, jobs),
    )
    notes = [note for note in table.notes() if note not in verdicts]
    notes += answers.of_search(sweep, sum(job.finished for job in jobs))
    grid = tables.grid(table, short=True) if table.rows else []

    def blocks(most: int) -> list[str]:
        return [
            *_of_rerun(sweep, causes, most),
            _links(links),
            *_some(verdicts, most // 4 + 1),
            *_some([*scores, *answers.trouble(sweep)], most),
            *_table(grid, most),
            *_some(notes, 4),
            *(["**Failures**", _list(failures, most // 4 + 1)] if failures else []),
            *_command(sweep),
        ]

    return _fitted(sweep, blocks)


def _of_rerun(run: StoredRun, causes: Sequence[str], most: int) -> list[str]:
    if RERUN_OF not in run.tags:
        return []
    verdict, *reasons = answers.of_rerun(run, causes)
    link = _links({"The original": views.of_run(run.experiment_id, run.tags[RERUN_OF])})
    return [f"**{escaped(verdict)}** {link}", _list(reasons, most)]


def _command(run: StoredRun) -> list[str]:
    """A block of code would not wrap, and would push the verdict out of the window."""
    command = run.tags.get("command")
    return [f"**Command** <samp>{_within(command, 1500)}</samp>"] if command else []


def _within(text: str, limit: int) -> str:
    """Escaping makes a character at most six."""
    whole = escaped(shortened(text, limit))
    return whole if len(whole) <= limit * 1.2 else escaped(shortened(text, limit // 5))


def _links(links: Mapping[str, str]) -> str:
    return " · ".join(f"[{escaped(name)}]({link})" for name, link in links.items())


def _some(lines: Sequence[str], most: int) -> list[str]:
    more = [f"And {len(lines) - most:,} more: `perceptron report` has all."] if lines[most:] else []
    return [*(_within(line, 1200) for line in lines[:most]), *more]


def _list(lines: Sequence[str], most: int) -> str:
    return "\n".join(f"- {line}" for line in _some(lines, most))


def _table(grid: tables.Grid, most: int) -> list[str]:
    if not grid:
        return []
    header, *body = ([_cell(cell) for cell in line] for line in grid[: most + 1])
    lines = [f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body)]
    cut = f"These are the first {len(body)} of {counted(len(grid) - 1, 'line')}. "
    cut += "`perceptron report` has all, and can sort them."
    return ["\n".join(lines), cut] if grid[most + 1 :] else ["\n".join(lines)]


def _cell(cell: tables.Cell) -> str:
    """The UI leaves no room between columns."""
    text = _within(cell.text, 100)
    return f"**{text}** &emsp;" if cell.is_best else f"{text} &emsp;"


def _fitted(run: StoredRun, blocks: Callable[[int], list[str]]) -> str:
    """With as many lines as there is room for, and with whatever people have written."""
    before = after = ""
    old = run.tags.get(DESCRIPTION, "")
    ours = next((found for found in OURS.finditer(old) if _digest(found[1]) == found[2]), None)
    if ours:
        before, after = old[: ours.start()], old[ours.end() :]
    elif old:
        after = f"\n\n---\n\n*Written or edited earlier:*\n\n{old}"
    too_long = ["There is too much to say here. `perceptron report` has it all."]
    for most in (MAX_LINES, 20, 10, 5, 2, 1, 0):
        text = "\n\n".join(filter(None, blocks(most) if most else too_long))
        whole = f"{before}<!-- perceptron -->\n\n{text}\n\n<!-- {_digest(text)} -->{after}"
        if len(whole) <= MAX_LENGTH:
            return whole
    return old


def generated_parts(description: str) -> list[str]:
    """The parts of a description that stand between our comments, whether edited or not."""
    return [found[1] for found in OURS.finditer(description)]


def written_by_people(description: str) -> str:
    """A description without the parts that are still as we wrote them."""
    return OURS.sub(
        lambda found: "" if _digest(found[1]) == found[2] else found[1], description
    ).strip()


def as_senders_note(description: str) -> str:
    """What an import keeps of a description: the sender's own words, quoted as plain text."""
    lines = written_by_people(description).splitlines()
    quoted = "".join(f"\n> {escaped(line)}" for line in lines)[: MAX_LENGTH // 2]
    return f"The sender's own note, which nobody has checked:\n{quoted}" if lines else ""


def _digest(text: str) -> str:
    """Without links and ids, which an import rewrites."""
    lasting = RUN_ID.sub("", re.sub(r"\(#/experiments/\S*\)", "", text))
    return hashlib.sha256(lasting.encode()).hexdigest()[:8]
