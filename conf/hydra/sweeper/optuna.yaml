# A search with Optuna. It needs the `optuna` extra. The keys are those of Hydra's Optuna plugin.
defaults:
  - sampler: tpe

_target_: OptunaSweeper  # only a name: pipeline/experiments/sweep/searches.py runs the search
params: null             # the ranges, unless they are on the command line
n_trials: 20
n_jobs: 2                # so many trials are proposed at a time
max_failure_rate: 1.0    # the search ends after a round in which a larger share failed
study_name: null         # names the sweep, unless tracking.name does
direction: maximize
# These three are refused with a message, because the store keeps the trials.
storage: null
search_space: null
custom_search_space: null
