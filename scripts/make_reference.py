"""Write the generated parts of docs/reference/keys.md and docs/reference/commands.md.

A key's meaning comes from the docstring below its field, what it accepts from the field's type,
and its default from `conf/`. A subcommand's text comes from its `--help`.
"""

import ast
import inspect
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from pipeline import commands
from pipeline.config import Config, Features, Report, Tracking
from pipeline.config.data import DataConfig
from pipeline.config.file import TableConfig
from pipeline.config.keys import Section
from pipeline.config.learner import Learner
from pipeline.hydra_app.compose.conf import Conf, parse_flags, using_hydra
from pipeline.validation import CHOICES

DOCS = Path(__file__).parents[1] / "docs"
START = "<!-- scripts/make_reference.py writes from here on. Don't edit this part. -->"
END = "<!-- This is the end of the generated part. -->"
NO_REAL_LIMIT = 10**15  # a bound that only keeps a number within 64 bits is not worth showing

Defaults = dict[str, dict[str, Any]]  # for each option of a group, the default of each key


def pages() -> dict[Path, str]:
    """Returns what each page should hold: its own text, around a newly generated part."""
    found = {}
    for name, blocks in (("keys.md", _keys()), ("commands.md", _subcommands())):
        path = DOCS / "reference" / name
        old = path.read_text("utf-8")
        before, after = old[: old.index(START)], old[old.index(END) :]
        found[path] = before + "\n\n".join([START, *blocks, after])
    return found


def _keys() -> Iterator[str]:
    conf = Conf(parse_flags([]))
    yield "## Datasets"
    yield from _group(conf, "dataset", {DataConfig: "Every dataset", TableConfig: "Every table"})
    yield "## Learners"
    yield from _group(conf, "train", {Learner: "Every learner"})
    defaults = _defaults(conf)
    yield "## The seed"
    yield _table("", Config, ["seed"], {"": defaults})
    for kind in (Features, Report, Tracking):
        section = kind.__name__.lower()
        yield f"## {kind.__name__}"
        yield _table(f"{section}.", kind, list(kind.model_fields), {"": defaults[section]})


def _defaults(conf: Conf, *choices: str) -> dict[str, Any]:
    with using_hydra():
        return conf.defaults(conf.reader.read(choices))


def _group(conf: Conf, group: str, shared: dict[type[Section], str]) -> Iterator[str]:
    """Yields a table for each class of a group. The keys of a `shared` base are listed once."""
    names, class_of = CHOICES[group]
    options = conf.loader.get_group_options(group)
    options.sort(key=lambda option: [*names, option].index(option))  # in the order of our table
    configs = {option: _defaults(conf, f"{group}={option}") for option in options}
    kinds = {option: class_of(config[group]["name"]) for option, config in configs.items()}
    usual = _defaults(conf)
    yield f"`{group}=NAME` chooses from {_names(options)}. The default is `{usual[group]['name']}`."

    listed: set[tuple[str, str]] = set()
    tables = [base for kind in kinds.values() for base in (*shared, kind) if issubclass(kind, base)]
    for kind in dict.fromkeys(tables):
        owners = [
            option
            for option, own in kinds.items()
            if own is kind or (kind in shared and issubclass(own, kind))
        ]
        yield f"### {shared.get(kind) or _names(owners)}"
        if len(owners) < len(options):
            about = _paragraph(inspect.getdoc(kind) or "")
            learners = {configs[option]["train"]["name"] for option in owners}
            if kind in shared:
                about = f"These datasets are {_names(owners)}. {about}"
            elif group == "dataset" and learners != {usual["train"]["name"]}:
                about += f" The default learner is {_names(sorted(learners))}."
            yield about
        keys = [key for key in kind.model_fields if (key, meaning(kind, key)) not in listed]
        if kind in shared:
            listed |= {(key, meaning(kind, key)) for key in keys}
        defaults = {option: configs[option][group] for option in owners}
        yield _table(f"{group}.", kind, [key for key in keys if key != "name"], defaults)


def _table(prefix: str, kind: type[Section], keys: Sequence[str], defaults: Defaults) -> str:
    """Lists the keys in alphabetical order. Those that `conf/` lacks are set by the run itself."""
    rows = []
    recorded = [key for key in keys if not any(key in values for values in defaults.values())]
    for key in sorted(keys, key=lambda key: (key in recorded, key)):
        field = kind.model_fields[key]
        if key in recorded:
            accepts, default = "", "recorded by the run"
        else:
            accepted = _accepts(field.annotation, field.metadata)
            default = _default(key, defaults)
            if default == "`null`" and "`null`" not in accepted:
                default = "required"
            elif default in ("`all`", "`auto`") and not {default, "text"} & set(accepted):
                accepted.insert(0, default)  # a validator turns this word into None
            accepts = " or ".join(filter(None, [", ".join(accepted[:-1]), accepted[-1]]))
        rows.append([f"`{prefix}{key}`", meaning(kind, key), accepts, default])
    return _markdown(["Key", "Meaning", "Accepts", "Default"], rows)


def meaning(kind: type[Section], key: str) -> str:
    """Returns the docstring of a field, from the nearest class that gives it one."""
    for base in kind.__mro__:
        if issubclass(base, Section) and key in _field_docstrings(base):
            return _field_docstrings(base)[key]
    raise LookupError(f"{kind.__name__}.{key} needs a docstring below it that explains the key.")


@cache
def _field_docstrings(kind: type[Section]) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                found[key] = _paragraph(text)
    return found


def _accepts(annotation: Any, notes: Sequence[Any] = ()) -> list[str]:
    """Returns the kinds of value that a type takes, in words. `notes` may hold their bounds."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _accepts(arguments[0], [*arguments[1:], *notes])
    if origin in (Union, UnionType):
        kinds = [kind for kind in arguments if not (kind is int and float in arguments)]
        return [words for kind in kinds for words in _accepts(kind, notes)]
    if origin is Literal:
        return [_as_typed(value) for value in arguments]
    if annotation in (int, float):
        return [_number(annotation is int, notes)]
    words = {
        bool: ["`true`", "`false`"],
        NoneType: ["`null`"],
        str: ["text"],
        tuple: ["a list"],
        dict: ["nested keys"],
    }
    return words[origin or annotation]


def _number(is_whole: bool, notes: Sequence[Any]) -> str:
    """Returns words such as "a number from 1 to 5". Of two bounds on one side, the later counts."""
    low = high = ""
    for note in notes:
        for bound in note.metadata if isinstance(note, FieldInfo) else [note]:
            if hasattr(bound, "ge"):
                low = f" from {bound.ge:,}"
            elif hasattr(bound, "gt"):
                low = f" above {bound.gt:,}"
            elif hasattr(bound, "lt"):
                high = f" to {bound.lt - 1:,}" if is_whole else f" to below {bound.lt:,}"
            elif hasattr(bound, "le") and bound.le < NO_REAL_LIMIT:
                high = f" {'up to' if 'above' in low else 'to'} {bound.le:,}"
    kind = "a whole number" if is_whole else "a number"
    return kind + low + (high or (" up" if "from" in low else ""))


def _default(key: str, defaults: Defaults) -> str:
    options = defaultdict(list)
    for option, values in defaults.items():
        options[_as_typed(values[key])].append(option)
    if len(options) == 1:
        return next(iter(options))
    return "; ".join(f"{value} for {_names(names)}" for value, names in options.items())


def _as_typed(value: Any) -> str:
    if value is None or isinstance(value, bool):
        value = {None: "null", True: "true", False: "false"}[value]
    return f"`{value}`"


def _subcommands() -> Iterator[str]:
    for name, about in commands.SUBCOMMANDS.items():
        yield f"### {name}"
        yield f"{_with_code(about.description)} See {_link(about.page)}."
        yield "\n".join(["```sh", *commands.examples_of(name), "```"])
        rows = []
        for argument in commands.parser_of(name)._actions:
            if argument.dest == "help":
                continue
            words, about_it = [*argument.option_strings], _with_code(argument.help or "")
            if argument.nargs != 0:
                words.append(str(argument.metavar or argument.dest.upper()))
            if argument.nargs in ("*", "+"):
                words.append("…")
            if isinstance(argument.choices, list):
                about_it += f", one of {_names(argument.choices)}"
            rows.append([f"`{' '.join(words)}`", about_it])
        yield _markdown(["Argument", "Meaning"], rows)


def _with_code(text: str) -> str:
    """Marks each key=value in a help text as code."""
    return re.sub(r"[\w.]+=[\w,]*\w", r"`\g<0>`", text)


def _paragraph(docstring: str) -> str:
    """Returns a docstring on one line, with each name of a page as a link."""

    def link(name: re.Match[str]) -> str:
        folder = "reference" if (DOCS / "reference" / name[0]).exists() else "guides"
        return _link(f"{folder}/{name[0]}")

    return re.sub(r"[\w-]+\.md\b", link, " ".join(docstring.split()))


def _link(page: str) -> str:
    """Returns a link from a page of the reference to a page in docs/."""
    return f"[{posixpath.basename(page)}]({posixpath.relpath(page, 'reference')})"


def _names(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
