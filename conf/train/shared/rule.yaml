# The keys of the linear rule.
learning_rate: 1.0
margin: 0.0       # also update when t·z is below this
init: zeros       # or random, or a list of weights with the bias last
init_scale: 0.01  # the deviation of random initial weights
