# @package _global_
# The 45 pairs of digits. The sweep gets a map of their accuracies, and one of their margins.
defaults:
  - override /train: averaged
  - override /dataset: mnist_pair

report:
  separability: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.pair: >-
        0v1,0v2,0v3,0v4,0v5,0v6,0v7,0v8,0v9,
        1v2,1v3,1v4,1v5,1v6,1v7,1v8,1v9,
        2v3,2v4,2v5,2v6,2v7,2v8,2v9,
        3v4,3v5,3v6,3v7,3v8,3v9,
        4v5,4v6,4v7,4v8,4v9,
        5v6,5v7,5v8,5v9,
        6v7,6v8,6v9,
        7v8,7v9,
        8v9
