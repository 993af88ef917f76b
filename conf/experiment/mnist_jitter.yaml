# @package _global_
# Our best on the ten digits: a kernel perceptron on upright images and shifted copies of them.
defaults:
  - override /dataset: mnist
  - override /train: kernel

features:
  deskew: true
train:
  degree: 9
  jitter: 1
  epochs: 1
  keep: last  # an average over one pass would give too much weight to its start
