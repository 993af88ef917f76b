# Two interleaved half circles, from scikit-learn's make_moons.
name: moons
n_samples: 200
noise: 0.15
test_fraction: 0.2
