"""Running, storing and loading estimators that are not ours: scikit-learn's, and the plugin's."""
