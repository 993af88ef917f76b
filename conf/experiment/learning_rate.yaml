# @package _global_
# Rate against iterations. It starts from random weights: from zeros the rate cannot matter.
defaults:
  - override /dataset: mnist_2v5

dataset:
  val_fraction: 0.2
train:
  init: random

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      train.learning_rate: 0.00001,0.001,0.1
      train.iterations: 100,1000
      seed: range(3)
