# Tries every combination once, in a shuffled order.
_target_: optuna.samplers.GridSampler
seed: 0
