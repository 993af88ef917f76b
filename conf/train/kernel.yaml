# The averaged perceptron in its dual form: the rows that it got wrong vote on each new one.
name: kernel
kernel: poly        # or rbf
degree: auto        # 7 for poly, where 1 is the plain dot product; rbf has none
gamma: auto         # 1 for poly; for rbf, from the spread of the data
margin: 0.3         # also update when t·z is below this
learning_rate: 1.0
epochs: auto        # passes: enough to see 180,000 examples, and at most 20
shuffle: true
balance: false      # true shows every class equally often in each pass
jitter: 0           # images: each pass also shows copies, moved by up to so many pixels
keep: average       # last, average or best
