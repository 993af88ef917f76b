# @package _global_
# Your own data, from a file.
defaults:
  - shared/table
  - shared/grouping
  - _self_
  - override /train: averaged

dataset:
  name: file
  path: null
  test_path: null
  test_sheet: null
  # With null, the run detects each of these from the file.
  encoding: null
  delimiter: null
  quote: null
  decimal: null
  header: null
  skip_rows: null
  sheet: null
