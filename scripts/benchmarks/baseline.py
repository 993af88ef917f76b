"""The same tracked run, as a competent user would write it with Hydra and MLflow alone."""

import gzip
import os
import tempfile
from pathlib import Path
from typing import Any

import hydra
import matplotlib.pyplot as plt
import mlflow
import numpy as np
from omegaconf import DictConfig
from sklearn.decomposition import PCA


def read_idx(name: str, offset: int) -> Any:
    path = Path(os.environ["PERCEPTRON_DATA_DIR"], "mnist", f"{name}-ubyte.gz")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=offset)


def load(part: str, pair: list[int]) -> tuple[Any, Any]:
    """The images of the positive digit and of the negative one, with a bias column."""
    images = read_idx(f"{part}-images-idx3", 16).reshape(-1, 784)
    labels = read_idx(f"{part}-labels-idx1", 8)
    scaled = (images[labels == digit].astype(np.float32) / 255 for digit in pair)
    positive, negative = (np.hstack([x, np.ones((len(x), 1), np.float32)]) for x in scaled)
    return positive, negative


def save(figure: Any, name: str) -> None:
    mlflow.log_figure(figure, name)
    plt.close(figure)


@hydra.main(config_path=".", config_name="baseline", version_base="1.3")
def main(config: DictConfig) -> None:
    mlflow.set_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db"))
    mlflow.set_experiment("baseline")
    positive, negative = load("train", config.pair)
    random, rate = np.random.default_rng(config.seed), config.learning_rate
    w, curve = np.zeros(785, np.float32), []
    with mlflow.start_run():
        mlflow.log_params({str(key): value for key, value in config.items()})
        for iteration in range(config.iterations):
            x = positive[random.integers(len(positive))]
            if x @ w < 0:
                w += rate * x
            x = negative[random.integers(len(negative))]
            if x @ w >= 0:
                w -= rate * x
            if iteration % 10 == 0:
                right = {"pos": (positive @ w >= 0).mean(), "neg": (negative @ w < 0).mean()}
                mlflow.log_metrics(right, step=iteration)
                curve.append((iteration, *right.values()))
        test = load("t10k", config.pair)
        mlflow.log_metric("test", np.concatenate([test[0] @ w >= 0, test[1] @ w < 0]).mean())

        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "weights.npy"), w)
            mlflow.log_artifacts(folder)

        figure, ax = plt.subplots()
        points = np.array(curve)
        ax.plot(points[:, 0], points[:, 1:], label=["positive", "negative"])
        ax.set(title="Learning curve", xlabel="iteration", ylabel="accuracy")
        ax.legend()
        save(figure, "learning_curve.png")

        figure, ax = plt.subplots()
        figure.colorbar(ax.imshow(w[:-1].reshape(28, 28)))
        ax.set(title="Weights")
        save(figure, "weights.png")

        pca = PCA(2).fit(np.vstack([positive, negative])[:, :-1])
        figure, ax = plt.subplots()
        for digit, images in zip(config.pair, (positive, negative), strict=True):
            xy = pca.transform(images[:200, :-1])
            ax.scatter(xy[:, 0], xy[:, 1], label=str(digit))
        ax.set(title="PCA", xlabel="component 1", ylabel="component 2")
        ax.legend()
        save(figure, "pca.png")


if __name__ == "__main__":
    main()
