"""The MLflow model of a run: its weights and a copy of `pipeline/model/`, with no pickle."""

import io
import json
import zipfile
from functools import cache
from pathlib import Path

import yaml

import pipeline.model
from pipeline.model import FORMAT_VERSION, Model
from pipeline.model.sparse_encoding import SparseEncoding
from pipeline.runtime import plugins, provenance

SOURCE = Path(pipeline.model.__file__).parent
MODULE = f"perceptron_model_v{FORMAT_VERSION}"  # one process may load models of several formats
FIND_MODULES = b'__path__.append(__path__[0] + "/modules.zip")  # the rest of this package\n'


def files(model: Model, weights: bytes, plugin: plugins.Plugin | None = None) -> dict[str, bytes]:
    """Returns the model's files. MLflow's `log_model` needs an active run, and is far slower."""
    environment = provenance.environment()
    python, versions = environment["python"], environment["packages"]
    needed = ["mlflow", "numpy", "pandas", *model.packages]
    pins = {name: versions[name] for name in needed}
    pins |= provenance.requirements(plugin) if plugin else {}
    requirements = [f"{name}=={version}" for name, version in pins.items()]
    flavour = {
        "loader_module": MODULE,
        "code": "code",
        "data": "weights.npz",
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": python,
    }
    documents = {
        "MLmodel": {
            "flavors": {"python_function": flavour},
            "mlflow_version": versions["mlflow"],
            "signature": _signature(model),
            **_metadata(model),
        },
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {"dependencies": [f"python={python}", "pip", {"pip": requirements}]},
    }
    own = {f"code/{name}": source for name, source in plugin.files().items()} if plugin else {}
    return {
        **own,
        **{
            name: yaml.dump(tree, Dumper=yaml.CSafeDumper).encode()
            for name, tree in documents.items()
        },
        "requirements.txt": "\n".join(requirements).encode(),
        "weights.npz": weights,
        **_package(),
    }


@cache
def _package() -> dict[str, bytes]:
    """Returns the copy of `pipeline/model/` as two files, as each costs a request to a server."""
    start, packed = SOURCE / "__init__.py", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in sorted(set(SOURCE.glob("*.py")) - {start}):
            # A ZipInfo has a fixed date, so the same source gives the same archive.
            archive.writestr(zipfile.ZipInfo(file.name), file.read_bytes(), zipfile.ZIP_DEFLATED)
    return {
        f"code/{MODULE}/__init__.py": FIND_MODULES + start.read_bytes(),
        f"code/{MODULE}/modules.zip": packed.getvalue(),
    }


def _signature(model: Model) -> dict[str, str]:
    """Returns the model's outputs in MLflow's form. The model checks its inputs itself.

    No type would suit them: MLflow refuses a column of whole numbers for a `double`, and a gap for
    a `long`, and it checks `any` value by value, which takes a hundred times as long as predicting.
    """
    outputs = [{"type": "long" if model.labels.dtype.kind == "i" else "string", "required": True}]
    return {"outputs": json.dumps(outputs)}


def _metadata(model: Model) -> dict[str, dict[str, list[str]]]:
    """Lists the columns that a table's model needs, for those who look it up in a registry."""
    is_wide = model.encoding.image or isinstance(model.encoding, SparseEncoding)
    if is_wide or not model.encoding.named:
        return {}
    return {"metadata": {"columns": list(map(str, model.encoding.columns))}}
