"""The MLflow model of a run: its weights and a copy of `pipeline/model.py`, with no pickle."""

import json
from pathlib import Path

import yaml
from mlflow.entities import LoggedModelOutput

import pipeline.model
from pipeline import provenance
from pipeline.model import FORMAT_VERSION, Model
from pipeline.records import Record
from pipeline.tracking.store import Store
from pipeline.tracking.trouble import insisting

MODULE = f"perceptron_model_v{FORMAT_VERSION}"  # one process may load models of several formats


def log(store: Store, run: Record, model: Model, weights: bytes) -> None:
    """The files are written directly: `log_model` needs an active run, and takes far longer."""
    logged = insisting(store.client.create_logged_model, run.experiment_id, "model", run.id)
    environment = provenance.environment()
    python, versions = environment["python"], environment["packages"]
    needed = ["mlflow", "numpy", "pandas", *(["scikit-learn"] if model.degree > 1 else [])]
    requirements = [f"{name}=={versions[name]}" for name in needed]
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
            "model_id": logged.model_id,
            "run_id": run.id,
            "signature": _signature(model),
        },
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {"dependencies": [f"python={python}", "pip", {"pip": requirements}]},
    }
    files = {
        **{
            name: yaml.dump(tree, Dumper=yaml.CSafeDumper).encode()
            for name, tree in documents.items()
        },
        "requirements.txt": "\n".join(requirements).encode(),
        "weights.npz": weights,
        f"code/{MODULE}.py": Path(pipeline.model.__file__).read_bytes(),
    }
    store.write(logged.artifact_location, files)
    store.client.finalize_logged_model(logged.model_id, "READY")
    insisting(store.client.log_outputs, run.id, [LoggedModelOutput(logged.model_id, 0)])


def _signature(model: Model) -> dict[str, str]:
    """MLflow would refuse 39 for a `double` and true for a `string`, so the model checks types."""
    inputs = [
        {"type": "any", "required": True, **({"name": name} if model.encoding.named else {})}
        for name in model.encoding.columns
    ]
    outputs = [{"type": "long" if model.labels.dtype.kind == "i" else "string", "required": True}]
    return {"inputs": json.dumps(inputs), "outputs": json.dumps(outputs)}
