"""What one would write without Perceptron Lab. Usage: by_hand.py TASK ARGUMENT..."""

import sys
from collections.abc import Callable
from pathlib import Path


def train(file: str) -> None:
    """Read, split, scale, fit and score a CSV, and keep the model in a file and in MLflow."""
    import joblib
    import mlflow
    import pandas as pd
    from sklearn.linear_model import SGDClassifier
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    frame = pd.read_csv(file)
    y = frame.pop("label")
    x, x_test, y, y_test = train_test_split(frame, y, test_size=0.2, stratify=y)
    rule = SGDClassifier("perceptron", penalty=None, average=True, max_iter=10, tol=None)
    model = make_pipeline(StandardScaler(), rule).fit(x, y)
    joblib.dump(model, "model.joblib")
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_metric("accuracy", model.score(x_test, y_test))
        mlflow.log_artifact("model.joblib")


def predict(file: str) -> None:
    import joblib
    import pandas as pd

    model, x = joblib.load("model.joblib"), pd.read_csv(file).drop(columns="label")
    z = model.decision_function(x).reshape(len(x), -1)
    classes = model.classes_[z.argmax(axis=1) if z.shape[1] > 1 else (z[:, 0] > 0).astype(int)]
    pd.DataFrame({"class": classes, "score": z.max(axis=1)}).to_csv(sys.stdout, index=False)


def compare(sweep: str, page: str = "") -> None:
    """Means over seeds, and an F-test. With `page`, also a plot and the table as HTML."""
    import mlflow
    from scipy import stats

    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    query = f"tags.mlflow.parentRunId = '{sweep}'"
    runs = mlflow.search_runs(search_all_experiments=True, filter_string=query)
    assert not isinstance(runs, list)
    scores = runs.groupby("params.train.margin")["metrics.val/accuracy"]
    table = scores.agg(["mean", "std"])
    print(table, stats.f_oneway(*(group for _, group in scores)))
    if page:
        table.plot(y="mean", yerr="std").figure.savefig(f"{page}.png")
        Path(page).write_text(table.to_html(), "utf-8")


def runs() -> None:
    import mlflow

    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    found = mlflow.search_runs(search_all_experiments=True)
    assert not isinstance(found, list)
    found.to_csv(sys.stdout)


TASKS: dict[str, Callable[..., None]] = {
    "train": train,
    "predict": predict,
    "compare": compare,
    "runs": runs,
}

if __name__ == "__main__":
    TASKS[sys.argv[1]](*sys.argv[2:])
