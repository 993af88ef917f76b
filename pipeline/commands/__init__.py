"""Arguments in, text out. Heavy imports wait until the arguments are known to be good."""

SUBCOMMANDS = {
    "runs": "List recent runs and sweeps.",
    "compare": "Show a table of a sweep (by default the latest), or of the runs named.",
    "rerun": "Run a stored run or sweep again, and verify it. With key=value, make a variation.",
    "resume": "Run a sweep's failed and missing jobs. With key=a,b, also add new ones.",
    "predict": "Write the class and the score of each row of a file, as CSV.",
    "report": "Write one HTML page of a run, a sweep or several (by default the latest).",
    "export": "Write a run or a sweep to one file, to hand over.",
    "import": "Add exported runs and sweeps to the store.",
    "verify": "Rerun exported files, or whole stores, and give a verdict. It changes nothing.",
    "ui": "Start the MLflow UI, and open it on a run or sweep (by default the latest).",
}
