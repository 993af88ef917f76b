# @package _global_
# Your own data, from a function in the file given with --plugin.
defaults:
  - shared/table
  - shared/grouping
  - _self_
  - override /train: averaged

dataset:
  name: plugin
  loader: null  # it returns a data frame, (X, y) or (X, y, X_test, y_test)
  params: {}    # its arguments, as in dataset.params.folder=birds
