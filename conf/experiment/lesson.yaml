# @package _global_
# The whole lesson: two toy problems, an easy pair of digits and a hard one.
report:
  separability: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: synthetic,xor,mnist_1v0,mnist_2v5
