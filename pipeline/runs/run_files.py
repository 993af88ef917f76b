"""The files that a run stores, written and read back. They are data: nothing in them is run."""

import hashlib
import json
import ntpath
import os
import posixpath
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import yaml

from pipeline.config import Config
from pipeline.config.file import File
from pipeline.config.keys import Meaning, Section
from pipeline.config.python import PassedData
from pipeline.datasets import passed
from pipeline.runs.formats import Format, ReadWeights
from pipeline.runs.stored_run import FOLDER, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.validation import validate

if TYPE_CHECKING:
    from pipeline.model import Model

# A run's files.
CONFIG = "config.yaml"
ENVIRONMENT = "environment.json"
DATA = "data.json"
WEIGHTS = "weights.npz"
PREDICTIONS = "predictions.npz"
PROOF = "separability.json"
PLUGIN_COPY = "plugin.py"
PLUGIN_MODULES = "plugin_modules/"  # the folder for the user's modules that the plugin imports
# A sweep's files.
PLAN = "jobs.json"
SUMMARY_CSV = "summary.csv"
SUMMARY_MARKDOWN = "summary.md"
SEARCH_RESULTS = "optimization_results.yaml"

DAMAGE = (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile)
Locate = Callable[[str], str]  # from the stored path of a data file to where the file is now


@dataclass(frozen=True)
class Planned:
    """A job in a sweep's plan."""

    config: Config
    rerun_of: str | None = None


class DataFacts(Section):
    """The content of `data.json`: what a summary says about the data, beyond params and metrics."""

    name: str
    label: str
    classes: dict[str, int]  # how many rows each class has. Of two, the positive one is first
    val_rows: int
    notes: list[str]  # what was left out, filled in, encoded and scaled
    test_note: str  # what must be said beside the test score


def config_file(config: Config) -> dict[str, bytes]:
    return {CONFIG: yaml.safe_dump(config.plain(), sort_keys=False, allow_unicode=True).encode()}


def data_file(facts: DataFacts) -> dict[str, bytes]:
    return {DATA: json.dumps(facts.model_dump(), indent=1).encode()}


def plan_file(plan: Sequence[Planned]) -> dict[str, bytes]:
    jobs = (json.dumps({"config": job.config.plain(), "rerun_of": job.rerun_of}) for job in plan)
    return {PLAN: ("[\n" + ",\n".join(jobs) + "\n]\n").encode()}


@contextmanager
def reading(run: StoredRun, name: str) -> Iterator[bytes]:
    """Gives a loaded file's content. A fault in the block is reported as damage to that file."""
    run.check_format()
    try:
        if name not in run.files:
            raise ValueError("it is missing")
        yield run.files[name]
    except (*DAMAGE, yaml.YAMLError) as error:
        reason = "it is not plain YAML" if isinstance(error, yaml.YAMLError) else str(error)
        sentence = reason if reason.endswith((".", "?")) else f"{reason}."
        raise BadInput(f"The {name} of run {run.id[:8]} can't be used: {sentence}") from None


def plain_config(run: StoredRun) -> dict[str, Any]:
    """The keys and values of its `config.yaml`, exactly as they were stored."""
    with reading(run, CONFIG) as content:
        return dict(deepcopy(_parsed_yaml(content)))


@lru_cache(maxsize=1)  # checking a run reads its config three times, and YAML is slow to parse
def _parsed_yaml(content: bytes) -> Any:
    # An alias starts with a star. A few aliases can stand for gigabytes.
    if b"*" in content and any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(content)):
        raise ValueError("it has aliases")
    return yaml.safe_load(content)


def config(run: StoredRun, locate: Locate = str, weights: ReadWeights | None = None) -> Config:
    """The run's config, ready to be replayed. `weights` is needed if those are not loaded."""
    plain = plain_config(run)
    with reading(run, CONFIG):
        return replayable(plain, run.format, weights or (lambda: sound_weights(run)), locate)


def replayable(plain: Any, stored_as: Format, weights: ReadWeights, locate: Locate) -> Config:
    """A stored config with the run's choices explicit, and with its data where that is now."""
    found = validate(plain)
    # The paths are taken as stored, because validation takes another system's for relative ones.
    paths = {key: plain["dataset"][key] for key in found.dataset.keys_with(Meaning.PATH)}
    located = {key: locate(str(path)) for key, path in paths.items() if path}
    data = found.dataset.model_copy(update=located)
    if isinstance(data, File):
        data = stored_as.with_file_choices(data, weights)
    return found.model_copy(update={"dataset": data})


def sound_weights(run: StoredRun) -> bytes | None:
    """A run can be replayed without its weights. Its verdict then says what is wrong with them."""
    from pipeline.model import Model

    try:
        Model.from_bytes(run.files.get(WEIGHTS, b""))
    except ValueError:
        return None
    return run.files[WEIGHTS]


def model(run: StoredRun) -> "Model":
    from pipeline.model import Model

    with reading(run, WEIGHTS) as content:
        found = Model.from_bytes(content)
        if found.sha256 != run.tags.get("weights_sha256"):
            raise ValueError("these are not the weights that the run ended with")
    return found


def environment(run: StoredRun) -> dict[str, Any]:
    with reading(run, ENVIRONMENT) as content:
        return dict(json.loads(content))


def plugin_modules(run: StoredRun) -> dict[str, str]:
    """Returns the name among a loaded run's files of each module that its plugin imports."""
    try:
        return {path: PLUGIN_MODULES + path for path in environment(run).get("plugin_modules", ())}
    except (BadInput, TypeError):
        return {}


def data_facts(run: StoredRun) -> DataFacts | None:
    """None for a run that has no `data.json`, or whose files were not loaded."""
    if DATA not in run.files:
        return None
    with reading(run, DATA) as content:
        return DataFacts.model_validate(json.loads(content))


PACKED = "with-data/"  # the folder among a run's files for data that travels with it
PASSED = "data.zip"


def packed_name(path: str) -> str:
    """The name of packed data. The digest of its path keeps two files of one name apart."""
    digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()[:12]
    return f"{PACKED}{digest}/{PureWindowsPath(path).name}"


def passed_path(sha256: str) -> str:
    """Data that was passed as `data=` is packed with its run, as if its file had this path."""
    return f"{sha256}/{PASSED}"


def passed_files(configs: Iterable[Config]) -> dict[str, bytes]:
    """The files of the data that was passed as `data=` for these configs."""
    found = {c.dataset.sha256: c.dataset for c in configs if isinstance(c.dataset, PassedData)}
    return {packed_name(passed_path(key)): passed.file_of(data) for key, data in found.items()}


def packed_among(files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: content for name, content in files.items() if name.startswith(PACKED)}


def moved_with_store(run: StoredRun, path: str, folder: Path) -> Path | None:
    """Where the file would be if it had moved along with the store, which is now in `folder`."""
    old_folder = run.tags.get(FOLDER, str(folder))
    system = ntpath if PureWindowsPath(old_folder).drive else posixpath
    if not system.isabs(path):
        return None
    try:
        steps = system.relpath(path, old_folder).split(system.sep)
    except ValueError:  # the file was on another drive
        return None
    return Path(os.path.normpath(folder.joinpath(*steps)))
