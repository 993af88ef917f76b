# The lesson's tumours, by age and size, from scikit-learn's make_classification.
name: synthetic
n_samples: 50
class_sep: 1.0
flip_y: 0.0
test_fraction: 0.2
