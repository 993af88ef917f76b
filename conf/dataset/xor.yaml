# A truth table. `and` and `or` take their defaults from here.
name: xor
n_samples: 4  # the four corners; more rows give a cloud around each
noise: 0.15
test_fraction: 0.2
