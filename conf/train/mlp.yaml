# A multilayer perceptron: hidden layers and a softmax, trained one example at a time.
name: mlp
hidden: 256          # a width, or a list of widths such as [128,64]
activation: relu     # or tanh
learning_rate: 0.02  # at the start; it falls to 0 in a straight line
epochs: auto         # passes: enough to see 600,000 examples, and at most 200
shuffle: true
balance: false       # true shows every class equally often in each pass
jitter: 0            # images: each pass also shows copies, moved by up to so many pixels
