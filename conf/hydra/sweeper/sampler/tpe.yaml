# Proposes values near the best so far. A key that is null has Optuna's default.
_target_: optuna.samplers.TPESampler
seed: 0
n_startup_trials: null
n_ei_candidates: null
multivariate: null
consider_prior: null
prior_weight: null
consider_magic_clip: null
consider_endpoints: null
warn_independent_sampling: null
