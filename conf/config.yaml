defaults:
  - _self_
  - train: lesson  # stands before `dataset`, so that a dataset can choose another learner
  - dataset: synthetic
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

dataset:
  seed: 1            # makes and splits the data
  val_fraction: 0.0  # held out from the training part, for choosing between configs
  folds: 0           # cross-validate on the training part, in place of val_fraction
  repeats: 1         # of the folds, each time shuffled anew
  train_size: all    # or a number of training rows, or a share
  label_noise: 0.0   # the share of training labels that are made wrong
  source: mnist      # mnist, fashion or sample; only the MNIST datasets use it

features:
  ngrams: 2          # free text: words, and runs of up to so many
  deskew: false      # images: shear each upright, and centre it
  steps: []          # scikit-learn's transformers or the plugin's, as in "features.steps=[PCA]"
  params: {}         # their arguments, as in features.params.PCA.n_components=20
  degree: 1          # products of features up to this degree; 2 solves XOR

train:
  log_every: null    # iterations or passes between points of the curve; null is automatic
  tune: {}           # lists to choose from by cross-validation, as in "train.tune.margin=[0,1,5]"
  tune_folds: 3      # the folds of that, inside each training part
  tune_metric: null  # what it chooses by; null is report.metric

seed: 0              # initial weights and sampling, never the data

report:
  plots: true
  model: true          # store an MLflow model
  replay: false        # an animation of the training
  separability: false  # prove whether the two classes can be separated
  figures: []          # functions in the plugin that draw the finished run
  metric: auto         # what a comparison chooses by: accuracy, balanced_accuracy, f1 or auc
  metrics: []          # functions f(y_true, y_pred) in the plugin; `metric` can name one

tracking:
  uri: null          # else MLFLOW_TRACKING_URI, else mlflow.db in this folder
  experiment: null   # else MLFLOW_EXPERIMENT_NAME, else perceptron-lab
  name: null         # else a name such as mnist-2v5-lesson-s0
  tags: {}           # your own, as in tracking.tags.team=vision

hydra:
  job:
    name: perceptron
    chdir: false
  run:
    dir: ""          # a folder for a copy of the run's files; by default there is only the store
  sweep:
    dir: ""          # the same for a sweep
  help:
    template: |
      Perceptron Lab trains perceptrons from a config and tracks them in MLflow.

        perceptron [key=value ...]          one run
        perceptron -m key=a,b [...]         a sweep
        perceptron +experiment=lesson       a ready-made sweep
        perceptron runs                     list recent runs and sweeps
        perceptron show RUN                 its summary again, with the weights
        perceptron steps RUN                x, t, z and the new w for each example
        perceptron compare [RUN ...]        a table of a sweep, or of the runs named
        perceptron rerun RUN [key=value]    run it again, and verify it
        perceptron diff A B                 what changed between two runs or sweeps
        perceptron resume RUN [key=a,b]     finish a sweep, or grow it
        perceptron predict RUN FILE         write predictions as CSV
        perceptron report [RUN ...]         write one HTML page
        perceptron plot RUN [NAME]          draw a plot as PDF, SVG or PNG
        perceptron export RUN FILE.zip      write a run or a sweep to one file
        perceptron import FILE.zip ...      add such files to the store
        perceptron verify PATH ...          rerun such files or stores, and change nothing
        perceptron ui [RUN]                 open the MLflow UI

      RUN is an id, the start of one, a name, or `last`. Each subcommand has its own --help.
      Also: --plugin FILE.py (your own loaders, steps, classifiers, metrics and figures),
      --version, --cfg job (show the config), --hydra-help (Hydra's other flags).

      Choose with group=option:

      $APP_CONFIG_GROUPS
      Change with section.key=value:

      $CONFIG
