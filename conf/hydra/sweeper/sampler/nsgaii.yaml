# A genetic algorithm. A key that is null has Optuna's default.
_target_: optuna.samplers.NSGAIISampler
seed: 0
population_size: null
mutation_prob: null
crossover_prob: null
swapping_prob: null
