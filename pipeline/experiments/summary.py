"""The files of a sweep's parent run: its table and its plots."""

from pipeline.reports.comparison import Table
from pipeline.tracking.store import Store

MAX_SEEDS = 30  # in the band of one learning curve


def files(store: Store, table: Table, with_plots: bool) -> dict[str, bytes]:
    found = {"summary.csv": table.csv().encode(), "summary.md": table.markdown().encode()}
    if with_plots and table.rows:
        from pipeline.plots import sheet
        from pipeline.reports import charts as sweeps  # Matplotlib is slow to import
        from pipeline.reports import pairs

        curves = {
            row: [store.history(run.id, "train/accuracy") for run in row.runs[:MAX_SEEDS]]
            for row in sweeps.with_curves(table)
        }
        with sheet.style(table.label(row) for row in table.rows):
            found["accuracy.png"] = sweeps.accuracy(table)
            found["learning_curves.png"] = sweeps.curves(table, curves)
            found |= pairs.maps(table)
    return found
