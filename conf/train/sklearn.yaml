# A baseline from scikit-learn, or a classifier from the file given with --plugin.
name: sklearn
estimator: LogisticRegression
params: {}
one_vs_rest: auto
