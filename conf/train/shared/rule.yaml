# The keys of the linear rule.
learning_rate: 1.0
margin: auto      # also update when t·z is below this; auto is 0, but 2 for free text
init: zeros       # or random, or a list of weights with the bias last
init_scale: 0.01  # the deviation of random initial weights
