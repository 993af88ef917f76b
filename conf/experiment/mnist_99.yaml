# @package _global_
# Past 99% on the ten digits: a kernel perceptron on upright images.
defaults:
  - override /dataset: mnist
  - override /train: kernel

features:
  deskew: true
train:
  degree: 9
  epochs: 5
