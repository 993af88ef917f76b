"""Which plots a run gets."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pipeline.config import Report
from pipeline.datasets.data import Dataset, Examples
from pipeline.evaluation.result import Drawings, Result
from pipeline.evaluation.separability import Inseparable, Separable
from pipeline.plots import boundary, components, pictures, proofs, results, scatter, weights
from pipeline.plots.sheet import Plot, encoded, style
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted


def draw(run: Result, report: Report, name: str, memo: Memo) -> Drawings:
    data, files, metrics = run.data, {}, {}
    with style([data.name, data.encoding.label, *data.classes, *data.encoding.features]):
        if report.plots:
            with ThreadPoolExecutor(1) as encoder:  # an idle core compresses while this one draws
                images = ((file, plot.image(name, memo)) for file, plot in plots(run, memo))
                pending = {file: encoder.submit(encoded, image) for file, image in images}
            files = {file: png.result() for file, png in pending.items()}
            variance = memo.of(components.project, data).variance
            metrics = {f"data/pca_variance_{n}": float(variance[n - 1]) for n in (1, 2)}
        if report.replay:
            from pipeline.plots import replay  # it alone needs Jinja

            files |= replay.files(run, name, memo)
    return Drawings(files, metrics)


def plots(run: Result, memo: Memo) -> Iterator[tuple[str, Plot]]:
    data, model, curve = run.data, run.model, run.training.curve
    accuracy = f"{results.percent(1 - run.scored.train_wrong.mean())} right on the training rows"
    if not data.tested_on_training:
        accuracy += f" and {results.percent(run.scored.metrics['test/accuracy'])} on the test rows"
    caption = accuracy
    if run.training.last.updates is not None:
        caption += f", after {counted(run.training.last.updates, 'update')}"
    if run.training.last.stop_reason == "fitted":
        caption += ", after one call of fit"

    yield "data.png", memo.of(pictures.samples if data.encoding.image else scatter.overview, data)
    yield "learning_curve.png", results.learning_curve(data, curve, caption, memo)
    yield "confusion_matrix.png", results.confusion(data, run.scored, memo)
    yield "pca.png", components.mistakes(data, run.scored.train_wrong, memo)
    if scatter.is_flat(data):
        yield "boundary.png", boundary.boundary(data, model, accuracy, memo)
    else:
        if weights.of(data, model) is not None:
            yield "weights.png", weights.weights(data, model, memo)
        if model.predictor.support() is not None:
            show = pictures.support if data.encoding.image else components.support
            yield "support_vectors.png", show(data, model, memo)
    if data.encoding.image:
        yield "mistakes.png", pictures.mistakes(data, run.scored, memo)
    if isinstance(run.answer, Separable | Inseparable):
        projection = memo.of(components.project, data)
        proof = memo.of(_of_proof, data, run.examples.train, run.answer, model.degree, projection)
        yield "separability.png", proof


def _of_proof(
    data: Dataset,
    examples: Examples,
    answer: Separable | Inseparable,
    degree: int,
    projection: components.Projection,
) -> Plot:
    if isinstance(answer, Separable):
        return proofs.gap(data, examples, answer, degree, projection.axes[0])
    return proofs.overlap(data, answer, degree)
