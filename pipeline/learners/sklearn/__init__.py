"""scikit-learn's classifiers, and those of the user's plugin."""
