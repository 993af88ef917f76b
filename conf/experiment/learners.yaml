# @package _global_
# The four learners on the hard pair, over seeds.
defaults:
  - override /dataset: mnist_2v5

dataset:
  val_fraction: 0.2

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      train: lesson,classic,averaged,pocket
      seed: range(5)
