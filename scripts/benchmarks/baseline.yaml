pair: [2, 5]
learning_rate: 1.0
iterations: 1000
seed: 0
