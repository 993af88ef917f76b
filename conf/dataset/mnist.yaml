# @package _global_
# All ten digits: one perceptron for each, against the rest.
defaults:
  - override /train: averaged

dataset:
  name: mnist
