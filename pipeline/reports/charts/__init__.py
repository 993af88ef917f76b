"""The plots of a sweep."""

from collections.abc import Callable

from pipeline.reports.comparison.comparison import Comparison

MAX_SEEDS = 30  # in the band of one learning curve
CAPTIONS = {  # in the order in which they are shown
    "accuracy.png": "The scores",
    "search.png": "How the search went",
    "heat_map.png": "The score over two settings",
    "pairs_accuracy.png": "The accuracy on each pair of classes",
    "pairs_margin.png": "The margin of each pair of classes",
    "learning_curves.png": "Learning curves",
    "data.png": "The data",
    "learning_curve.png": "The learning curve",
    "boundary.png": "The decision boundary",
    "confusion_matrix.png": "Which classes are taken for which",
    "mistakes.png": "Mistakes",
    "weights.png": "The weights",
    "support_vectors.png": "Support vectors",
    "pca.png": "The training rows along their principal components",
    "separability.png": "Whether a plane can separate the classes",
}


def captions() -> dict[str, str]:
    """The caption of every plot of a sweep or a run, by its file's name, in the order to show."""
    return CAPTIONS


def draw(
    table: Comparison, history: Callable[[str, str], list[tuple[int, float]]]
) -> dict[str, bytes]:
    """`history` gives the curve of a metric, from a run's id and the metric's name."""
    if not table.rows:
        return {}
    from pipeline.plots import sheet  # Matplotlib is slow to import
    from pipeline.reports.charts import curves, heat_maps, scores

    histories = {
        row: [history(run.id, "train/accuracy") for run in row.runs[:MAX_SEEDS]]
        for row in curves.chosen(table)
    }
    with sheet.style(value for row in table.rows for value in row.settings.values()):
        found = {
            "accuracy.png": scores.scores(table),
            "learning_curves.png": curves.learning_curves(table, histories),
        }
        return found | heat_maps.of_pairs(table) | heat_maps.of_two_numbers(table)
