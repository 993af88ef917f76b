defaults: [classic, _self_]

name: pocket
keep: best  # by training accuracy after each pass, the earliest of equals
