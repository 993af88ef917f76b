defaults: [classic, _self_]

name: averaged
keep: average  # the mean of the weights after every example
