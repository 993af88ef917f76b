"""The user's own tags, `tracking.tags.NAME`. Their names can't be those of our own tags."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from pipeline.runtime.text import shortened

RESERVED = re.compile(
    r"(perceptron|mlflow)\..*|command|error|format_version|stop_reason|rerun_(of|verdict)|.*_sha256",
    re.IGNORECASE,  # some databases ignore letter case
)
NAME = re.compile(r"(?=.{1,250}$)\w[\w -]*([./]\w[\w -]*)*")  # MLflow takes all such names
MAX_LENGTH = 8000  # MLflow's limit


def _as_texts(tree: Any, prefix: str = "") -> dict[str, str]:
    """Returns each tag as text. `tracking.tags.a.b=1` arrives nested, and is the tag `a.b`."""
    if not isinstance(tree, dict):
        raise ValueError("each tag needs a name, as in tracking.tags.team=vision")
    found: dict[str, str] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            found |= _as_texts(value, f"{name}.")
        elif RESERVED.fullmatch(name):
            raise ValueError(f"The tag {shortened(name)} is set by the run. Choose another name")
        elif not NAME.fullmatch(name):
            raise ValueError(f"The tag {shortened(name)} needs a name of letters, digits and _-./")
        elif value is not None:  # null takes away a tag that a config file sets
            found[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if len(found[name]) > MAX_LENGTH:
                raise ValueError(f"The tag {name} has more than {MAX_LENGTH:,} characters")
    return found


Tags = Annotated[dict[str, str], BeforeValidator(_as_texts)]


def users_own(tags: Mapping[str, str]) -> dict[str, str]:
    """Returns those of a stored run's tags that its user has set."""
    return {name: value for name, value in tags.items() if not RESERVED.fullmatch(name)}
