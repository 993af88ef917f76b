name: mnist_pair
pair: 2v5
