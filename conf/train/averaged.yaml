# Like classic, but the model is the mean of the weights after every example.
defaults: [classic, _self_]

name: averaged
keep: average
