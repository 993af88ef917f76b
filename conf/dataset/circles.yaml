# A circle inside another, from scikit-learn's make_circles.
name: circles
n_samples: 200
noise: 0.05  # the circles are 0.2 apart
test_fraction: 0.2
