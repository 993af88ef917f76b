# The perceptron rule, on random pairs of one positive and one negative example.
defaults: [shared/rule@_here_, _self_]

name: lesson
iterations: 100
