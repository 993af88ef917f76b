# A baseline from scikit-learn, or a classifier from the file given with --plugin.
name: sklearn
estimator: LogisticRegression  # its bare name
params: {}                     # its arguments, as in train.params.C=10
one_vs_rest: auto              # one copy for each class; auto does that for a plugin's two-class rule
