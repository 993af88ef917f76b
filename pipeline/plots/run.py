"""Which plots a run gets."""

from functools import lru_cache

from pipeline.datasets.data import Dataset, Examples
from pipeline.evaluation.curve import Evaluation, Training
from pipeline.evaluation.separability import Answer, Inseparable, Separable
from pipeline.model import Model
from pipeline.plots import pictures, proofs, results, scatter, weights
from pipeline.runtime.text import counted


def of_model(
    data: Dataset, model: Model, training: Training, evaluation: Evaluation
) -> dict[str, bytes]:
    caption = (
        f"{training.curve[-1].metrics['train/accuracy']:.1%} right on the training rows and "
        f"{evaluation.metrics['test/accuracy']:.1%} on the test rows, "
        f"after {counted(training.last.updates, 'update')}"
    )
    plots = {
        "data.png": _of_data(data),
        "learning_curve.png": results.learning_curve(data, training.curve, caption),
        "confusion_matrix.png": results.confusion(data, evaluation),
        "pca.png": scatter.pca(data, evaluation.train_wrong),
    }
    if scatter.is_flat(data):
        plots["boundary.png"] = scatter.boundary(data, model, caption)
    else:
        plots["weights.png"] = weights.weights(data, model)
    if data.encoding.image:
        plots["mistakes.png"] = pictures.mistakes(data, evaluation)
    return plots


@lru_cache(maxsize=1)
def _of_data(data: Dataset) -> bytes:
    return pictures.samples(data) if data.encoding.image else scatter.overview(data)


@lru_cache(maxsize=1)
def of_proof(data: Dataset, examples: Examples, answer: Answer, degree: int) -> dict[str, bytes]:
    if isinstance(answer, Separable):
        return {"separability.png": proofs.gap(data, examples, answer, degree)}
    if isinstance(answer, Inseparable):
        return {"separability.png": proofs.overlap(data, answer, degree)}
    return {}
