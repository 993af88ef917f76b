# The perceptron rule, in passes over the data. The model is the last weights.
defaults: [shared/rule@_here_, _self_]

name: classic
epochs: 10
shuffle: true
balance: false
jitter: 0
keep: last
