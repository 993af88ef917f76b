# @package _global_
# With a hidden layer the rate really matters: too low is slow, and too high throws units away.
defaults:
  - override /dataset: mnist
  - override /train: mlp

dataset:
  val_fraction: 0.2
train:
  epochs: 3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      train.learning_rate: 0.0003,0.003,0.03,0.15
      seed: range(3)
