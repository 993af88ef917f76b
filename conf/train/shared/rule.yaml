# The defaults of the perceptron rule, which lesson, classic, averaged and pocket share.
learning_rate: 1.0
margin: auto
init: zeros
init_scale: 0.01
