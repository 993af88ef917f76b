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
      train.learning_rate: 0.0002,0.002,0.02,0.2
      seed: range(3)
