"""The keys of tables that come from Python: `dataset=plugin`, and `data=` of `pipeline.run`."""

import inspect
from typing import Annotated, Any

from pydantic import Field, JsonValue, field_validator

from pipeline.config.file import TableConfig
from pipeline.config.keys import Meaning, Text
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput, KeyOfAnotherKind
from pipeline.runtime.text import listed, shortened


class Loader(TableConfig):
    """Your own data, from a function in the file that `--plugin` names. See project.md."""

    loader: Text
    """The name of a function in your plugin. It returns a data frame, `(X, y)` or
    `(X, y, X_test, y_test)`."""
    params: dict[str, JsonValue]
    """The arguments of that function, as in `dataset.params.folder=birds`."""

    @field_validator("params")
    @classmethod
    def _in_order(cls, params: dict[str, Any]) -> dict[str, Any]:
        return {key: None if value == "None" else value for key, value in sorted(params.items())}

    def __hash__(self) -> int:
        return hash((self.loader, self.seed))  # a dictionary can't be hashed

    @property
    def title(self) -> str:
        return shortened(self.loader)

    @property
    def uses_plugin(self) -> bool:
        return True

    def reads_otherwise(self, changed: set[str]) -> bool:
        return any(key.partition(".")[0] in ("loader", "params") for key in changed)

    def check(self) -> None:
        try:
            signature = inspect.signature(plugins.require(self.loader, "dataset.loader"))
        except BadInput:
            raise
        except ValueError:  # a compiled function may not tell its arguments
            return
        every = signature.parameters.values()
        named = {p.name: p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        for key in self.params:
            if key not in named and not any(p.kind is p.VAR_KEYWORD for p in every):
                message = f"{self.loader} has no argument {shortened(key)}."
                message += f" It has {listed(named, 20) or 'none'}."
                raise KeyOfAnotherKind(message, f"dataset.params.{key}")
        for key, argument in named.items():
            if argument.default is argument.empty and key not in self.params:
                raise BadInput(f"The loader {self.loader} needs dataset.params.{key}. Add it.")


class PassedData(TableConfig):
    """Your own data, passed as `data=` in Python, which selects this dataset. See notebooks.md."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$"), Meaning.RECORDED]
    """The digest of the file in which the run stores a copy of the data."""

    @property
    def title(self) -> str:
        return "data"
