# The averaged perceptron in its dual form: the rows that it got wrong vote on each new one.
name: kernel
kernel: poly
degree: auto
gamma: auto
margin: auto
learning_rate: 1.0
epochs: auto
shuffle: true
balance: false
jitter: 0
keep: average
