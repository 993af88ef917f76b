name: mnist_pair
pair: 1v0  # two digits, the positive first
