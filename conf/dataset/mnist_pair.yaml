name: mnist_pair
pair: 1v0
