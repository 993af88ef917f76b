"""Which plots a run gets."""

from pipeline.config import Report
from pipeline.datasets.data import Dataset, Examples
from pipeline.evaluation.result import Drawings, Result
from pipeline.evaluation.separability import Answer, Inseparable, Separable
from pipeline.plots import pictures, proofs, replay, results, scatter, sheet, weights
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted


def draw(run: Result, report: Report, memo: Memo) -> Drawings:
    data, files, metrics = run.data, {}, {}
    with sheet.style([data.name, data.encoding.label, *data.classes, *data.encoding.features]):
        if report.plots:
            files = _of_model(run, memo)
            projection = memo.of(scatter.project, data)
            metrics = {f"data/pca_variance_{n}": float(projection.variance[n - 1]) for n in (1, 2)}
            if run.answer:
                examples, degree = run.examples.train, run.model.degree
                files |= memo.of(_of_proof, data, examples, run.answer, degree, projection)
        if report.replay:
            files["replay.gif"] = replay.replay(data, run.model, run.training).gif
    return Drawings(files, metrics)


def _of_model(run: Result, memo: Memo) -> dict[str, bytes]:
    data, model, curve = run.data, run.model, run.training.curve
    caption = f"{curve[-1].metrics['train/accuracy']:.1%} right on the training rows"
    if not data.tested_on_training:
        caption += f" and {run.scored.metrics['test/accuracy']:.1%} on the test rows"
    if run.training.last.updates is not None:
        caption += f", after {counted(run.training.last.updates, 'update')}"
    plots = {
        "data.png": memo.of(_of_data, data),
        "learning_curve.png": results.learning_curve(data, curve, caption, memo),
        "confusion_matrix.png": results.confusion(data, run.scored, memo),
        "pca.png": scatter.pca(data, run.scored.train_wrong, memo),
    }
    if scatter.is_flat(data):
        plots["boundary.png"] = scatter.boundary(data, model, caption, memo)
    elif model.predictor.class_weights() is not None:
        plots["weights.png"] = weights.weights(data, model, memo)
    if data.encoding.image:
        plots["mistakes.png"] = pictures.mistakes(data, run.scored, memo)
    return plots


def _of_data(data: Dataset) -> bytes:
    return pictures.samples(data) if data.encoding.image else scatter.overview(data)


def _of_proof(
    data: Dataset, examples: Examples, answer: Answer, degree: int, projection: scatter.Projection
) -> dict[str, bytes]:
    if isinstance(answer, Separable):
        return {"separability.png": proofs.gap(data, examples, answer, degree, projection.axis)}
    if isinstance(answer, Inseparable):
        return {"separability.png": proofs.overlap(data, answer, degree)}
    return {}
