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
  test_path: null     # a file to test on, in place of a split
  test_sheet: null    # the sheet of a workbook to test on
  # Each of these is found by itself when null, and settles what a file leaves ambiguous.
  encoding: null
  delimiter: null
  quote: null
  decimal: null
  header: null
  skip_rows: null
  sheet: null
