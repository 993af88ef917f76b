# @package _global_
# A table, with four leaves of each tree.
defaults:
  - file  # the keys of dataset=file, with their defaults
  - _self_

dataset:
  path: data/leaves.csv
  label: health
  group: tree      # the leaves of one tree stay on one side of every split
  drop: [treated]  # it was decided after the label was known
