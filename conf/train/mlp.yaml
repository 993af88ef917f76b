# A multilayer perceptron: hidden layers and a softmax, trained one example at a time.
name: mlp
hidden: 256
activation: relu
learning_rate: 0.02
epochs: auto
shuffle: true
balance: false
jitter: 0
