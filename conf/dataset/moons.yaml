# Two interleaved half circles, from scikit-learn's make_moons.
name: moons
n_samples: 200
noise: 0.15         # the deviation of the noise on each point
test_fraction: 0.2  # the last rows
