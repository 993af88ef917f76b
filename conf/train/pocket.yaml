# Like classic, but the model is the weights of the pass with the best training accuracy.
defaults: [classic, _self_]

name: pocket
keep: best
