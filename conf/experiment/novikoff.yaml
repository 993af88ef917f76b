# @package _global_
# The closer the classes, the more updates. The plot `novikoff` shows them, and Novikoff's bound on
# them, against the margin.
defaults:
  - override /train: classic
  - override /dataset: synthetic

dataset:
  n_samples: 200
  seed: 6  # with this seed, a line separates the classes at every distance below
train:
  epochs: 100000  # more than the bound allows, so every run ends with a pass without an update
report:
  separability: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.class_sep: 1.6,1.63,1.7,1.8,2,2.5,4
      seed: range(3)
