"""Where the jobs of a sweep run, and who proposes them: Hydra's launchers, and Optuna."""
