# @package _global_
# Your own data, from a function in the file given with --plugin.
defaults:
  - shared/table
  - shared/grouping
  - _self_
  - override /train: averaged

dataset:
  name: plugin
  loader: null
  params: {}
