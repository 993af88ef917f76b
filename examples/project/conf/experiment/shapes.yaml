# @package _global_
# The model that this project ships, and that check_score.py guards.
defaults:
  - override /dataset: shapes

dataset:
  folds: 5

features:
  steps: [Profiles]

report:
  metrics: [worst_recall]
  figures: [recall_by_class]

tracking:
  tags:
    project: shapes
