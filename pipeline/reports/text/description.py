"""The Markdown on a run's Overview in the MLflow UI.

The UI shows about five lines until it is asked for more, so the result and the links come first.

People may edit a description in the UI. The generated part therefore stands between two comments,
of which the second holds the part's digest. Only a part that still has that digest is replaced.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence

from pipeline.reports.text import tables, words
from pipeline.reports.text.layout import Cell, Grid
from pipeline.reports.text.run_summary import RunSummary, Status, typed_commands
from pipeline.reports.text.sweep_summary import SweepSummary
from pipeline.runs.stored_run import DESCRIPTION, PARENT, RERUN_OF, RUN_ID, StoredRun
from pipeline.runtime.text import counted, printable, shortened
from pipeline.store import views

MAX_LENGTH = 7600  # MLflow allows 8,000 characters, and links may grow when a run is imported
MAX_EXPERIMENT_LENGTH, MAX_SWEEPS = 5000, 10  # of an experiment's description
MAX_LINES = 40  # in each list, and in the table
GENERATED = re.compile(r"<!-- perceptron -->\n\n(.*?)\n\n<!-- (\w{8}) -->", re.DOTALL)
MARKUP = re.compile(r"[\\`<>|&~$@]|:(?=\S)|(?<=www)\.|\.(?=\.\.)", re.IGNORECASE)


def escaped(text: str) -> str:
    r"""Returns Markdown that shows the text as it is.

    The UI's Markdown has no `\<`, and makes links and pictures of bare words.

    >>> print(escaped("<b> [a_b](http://x) *"))
    &#60;b&#62; \[a_b\](http&#58;//x) \*
    """
    text = MARKUP.sub(lambda found: f"&#{ord(found[0])};", printable(text))
    return re.sub(r"([*\[\]]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


def of_run(summary: RunSummary, view_links: Mapping[str, str] | None = None) -> str:
    run = summary.run
    links = {"Plots and files": views.of_run(run.experiment_id, run.id, "/artifacts")}
    if PARENT in run.tags:
        links["Its sweep"] = views.of_run(run.experiment_id, run.tags[PARENT])

    def blocks(max_lines: int) -> list[str]:
        sections = {
            heading: f"**{heading}** " + "\n".join(_first_lines(lines, max_lines))
            for heading, lines in words.without_quotes(summary.sections).items()
        }
        return [
            _links(view_links or {}),  # lower down, the UI's fading would cover them
            *_rerun(run, summary.status, max_lines),
            escaped(summary.status.problem),
            sections.pop("Test", ""),
            _links(links),
            *sections.values(),
            *_commands(typed_commands([run]), max_lines),
        ]

    return _description(run, summary.status, blocks)


def of_sweep(summary: SweepSummary, view_links: Mapping[str, str]) -> str:
    [sweep], [status], links = summary.runs, summary.statuses, dict(view_links)
    for where, run in summary.leading_runs().items():
        links[f"Leading run{shortened(where, 44)}"] = views.of_run(run.experiment_id, run.id)
    links["Plots and files"] = views.of_run(sweep.experiment_id, sweep.id, "/artifacts")
    grid = tables.grid(summary.table, short=True) if summary.table.rows else []

    def blocks(max_lines: int) -> list[str]:
        few = max_lines // 4 + 1
        return [
            *_rerun(sweep, status, max_lines),
            _links(links),
            *_first_lines(summary.verdicts, few),
            *_first_lines([*summary.test_scores, status.problem], max_lines),
            *_table(grid, max_lines),
            *_first_lines([*summary.notes, *summary.searches], max(few, 4)),
            *(["**Failures**", _list(summary.failures, few)] if summary.failures else []),
            *_commands(summary.commands, few),
        ]

    return _description(sweep, status, blocks)


def of_experiment(old: str, sweep: StoredRun, jobs_link: str) -> str:
    """Returns an experiment's description, with links to this sweep's views and to earlier ones.

    MLflow forgets a view after Back or a reload. This line stays in sight above the table.
    """
    start, separator = "Scores and charts, also after Back or a reload: ", " &middot; "
    name = f"{_escaped_within(sweep.name, 24)} {sweep.id[:8]}"
    entries = [f"[{name}]({jobs_link}) [&#40;charts&#41;]({jobs_link}{views.CHARTS})"]
    before, after = "", f"\n\n{old}" if old else ""
    if ours := _intact_part(old):
        before, after = old[: ours.start()], old[ours.end() :]
        entries += [e for e in ours[1].removeprefix(start).split(separator) if jobs_link not in e]
    whole = before + _between_comments(start + separator.join(entries[:MAX_SWEEPS])) + after
    return whole if len(whole) <= MAX_EXPERIMENT_LENGTH else old


def _intact_part(old: str) -> re.Match[str] | None:
    """Returns the generated part of a description, unless someone has edited it."""
    return next((found for found in GENERATED.finditer(old) if _digest(found[1]) == found[2]), None)


def _rerun(run: StoredRun, status: Status, max_lines: int) -> list[str]:
    if not status.rerun_verdict:
        return []
    if run.is_imported:  # the id of its original is only a claim, so it gets no link
        return [escaped(status.rerun_verdict)]
    link = _links({"The original": views.of_run(run.experiment_id, run.tags[RERUN_OF])})
    return [f"**{escaped(status.rerun_verdict)}** {link}", _list(status.rerun_details, max_lines)]


def _commands(commands: Sequence[str], max_lines: int) -> list[str]:
    """Returns a paragraph for each command. A code block would not wrap in the UI's window."""
    return [
        f"**{'Then' if number else 'Command'}** <samp>{line}</samp>"
        for number, line in enumerate(_first_lines(commands, max_lines, 1500))
    ]


def _escaped_within(text: str, limit: int) -> str:
    """Returns escaped text of about `limit` characters at most. One character may become six."""
    whole = escaped(shortened(text, limit))
    return whole if len(whole) <= limit * 1.2 else escaped(shortened(text, limit // 5))


def _links(links: Mapping[str, str]) -> str:
    return " · ".join(f"[{escaped(name)}]({link})" for name, link in links.items())


def _first_lines(lines: Sequence[str], max_lines: int, width: int = 1200) -> list[str]:
    """Returns the first lines, escaped, and says how many more there are."""
    lines = list(filter(None, lines))
    first = [_escaped_within(line, width) for line in lines[:max_lines]]
    if len(lines) > max_lines:
        first.append(f"And {len(lines) - max_lines:,} more: `perceptron report` lists them all.")
    return first


def _list(lines: Sequence[str], max_lines: int) -> str:
    return "\n".join(f"- {line}" for line in _first_lines(lines, max_lines))


def _table(grid: Grid, max_lines: int) -> list[str]:
    if not grid:
        return []
    table = tables.markdown_table([list(map(_cell, line)) for line in grid[: max_lines + 1]])
    if len(grid) - 1 <= max_lines:
        return [table]
    cut = f"These are the first {max_lines} of {counted(len(grid) - 1, 'line')}."
    return [table, f"{cut} `perceptron report` shows all of them, and can sort them."]


def _cell(cell: Cell) -> str:
    """The UI leaves no room between columns, so each cell ends in a wide space."""
    text = _escaped_within(cell.text, 100)
    return f"**{text}** &emsp;" if cell.is_best else f"{text} &emsp;"


def _description(run: StoredRun, status: Status, blocks: Callable[[int], list[str]]) -> str:
    """Returns the whole description, which keeps whatever people have written in the old one.

    `blocks` makes the paragraphs, given the most lines that a list may have. Lists shrink to fit.
    """
    origin = f"**{escaped(status.origin)}**" if status.origin else ""
    before = after = ""
    old = run.tags.get(DESCRIPTION, "")
    if ours := _intact_part(old):
        before, after = old[: ours.start()], old[ours.end() :]
    elif old:
        after = f"\n\n---\n\n*Written or edited earlier:*\n\n{old}"
    too_long = ["There is too much to say here. `perceptron report` has it all."]
    for max_lines in (MAX_LINES, 20, 10, 5, 2, 1, 0):
        text = "\n\n".join(filter(None, [origin, *(blocks(max_lines) if max_lines else too_long)]))
        whole = before + _between_comments(text) + after
        if len(whole) <= MAX_LENGTH:
            return whole
    return old


def generated_parts(description: str) -> list[str]:
    """Returns the parts of a description that stand between our comments, whether edited or not."""
    return [found[1] for found in GENERATED.finditer(description)]


def written_by_people(description: str) -> str:
    """Returns a description without the parts that are still as we wrote them."""
    return GENERATED.sub(
        lambda found: "" if _digest(found[1]) == found[2] else found[1], description
    ).strip()


def rewritten(description: str, change: Callable[[str], str]) -> str:
    """Returns a description with its text changed. A part that was intact gets a new digest."""
    whole, end = "", 0
    for found in GENERATED.finditer(description):
        if _digest(found[1]) == found[2]:
            whole += change(description[end : found.start()]) + _between_comments(change(found[1]))
            end = found.end()
    return whole + change(description[end:])


def as_senders_note(description: str) -> str:
    """Returns what an import keeps of a description: the sender's words, quoted as plain text."""
    lines = written_by_people(description).splitlines()
    quoted = "".join(f"\n> {escaped(line)}" for line in lines)[: MAX_LENGTH // 2]
    return f"The sender's own note, which nobody has checked:\n{quoted}" if lines else ""


def _between_comments(text: str) -> str:
    return f"<!-- perceptron -->\n\n{text}\n\n<!-- {_digest(text)} -->"


def _digest(text: str) -> str:
    """The digest ignores links and ids, because an export and an import rewrite those."""
    lasting = RUN_ID.sub("", re.sub(r"\(#/experiments/\S*\)", "", text))
    return hashlib.sha256(lasting.encode()).hexdigest()[:8]
