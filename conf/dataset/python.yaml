# @package _global_
# Your own data, from Python. pipeline.run(data=…) and pipeline.sweep(data=…) choose this.
defaults:
  - shared/table
  - shared/grouping
  - _self_
  - override /train: averaged

dataset:
  name: python
