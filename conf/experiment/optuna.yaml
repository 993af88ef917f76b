# @package _global_
# A search for the margin and rate with the best validation score. It needs the `optuna` extra.
defaults:
  - override /train: classic
  - override /dataset: mnist_2v5
  - override /hydra/sweeper: optuna

dataset:
  val_fraction: 0.2
train:
  init: random

hydra:
  mode: MULTIRUN
  sweeper:
    n_trials: 20
    params:
      train.learning_rate: tag(log, interval(0.00001, 1.0))
      train.margin: interval(0.0, 5.0)
