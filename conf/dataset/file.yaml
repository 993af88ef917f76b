# @package _global_
# Your own data. A column is given by name, or by number from 1.
defaults:
  - override /train: averaged

dataset:
  name: file
  path: null
  test_path: null     # a file to test on, in place of a split
  test_fraction: 0.2  # 0 trains on every row, and tests on the same rows
  label: null         # by default a column named like a label, or a last one that stands out
  pair: null          # two classes, the positive first; by default all are trained
  drop: []            # columns to leave out
  categorical: []     # columns to one-hot encode, although they hold numbers
  scale: auto         # standard for tables, sparse for mostly zeros, pixels for images, or none
  group: auto         # a column whose rows stay on one side of every split, or none
  # Each of these is found by itself when null, and settles what a file leaves ambiguous.
  left_out: null      # columns that are no features: ids, row counters, names, empty ones
  missing: null       # the words that mean a missing value
  keep_na: null       # columns in which NA is a value all the same
  group_copies: null  # whether copies of a row stay on one side of every split
  encoding: null
  delimiter: null
  quote: null
  decimal: null
  header: null
  skip_rows: null
  merge_case: null
  sheet: null
