# An evolution strategy for numbers. A key that is null has Optuna's default.
_target_: optuna.samplers.CmaEsSampler
seed: 0
x0: null
sigma0: null
warn_independent_sampling: null
consider_pruned_trials: null
use_separable_cma: null
