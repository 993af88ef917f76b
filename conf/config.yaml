# The defaults of every run. docs/reference/keys.md explains each key.
defaults:
  - _self_
  - train: lesson  # stands before `dataset`, so that a dataset can choose another learner
  - dataset: synthetic
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

dataset:
  seed: 1
  val_fraction: 0.0
  folds: 0
  repeats: 1
  train_size: all
  label_noise: 0.0
  source: mnist

features:
  ngrams: 2
  deskew: false
  steps: []
  params: {}
  degree: 1

train:
  log_every: null
  tune: {}
  tune_folds: 3
  tune_metric: null

seed: 0

report:
  plots: true
  model: true
  replay: false
  separability: false
  figures: []
  metric: auto
  metrics: []

tracking:
  uri: null
  experiment: null
  name: null
  tags: {}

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
      Perceptron Lab trains perceptrons and other classifiers, and records each run in MLflow.

      Train:
        perceptron [key=value ...]            make one run, with these keys changed
        perceptron -m key=a,b [...]           make a sweep: one run for each combination
        perceptron +experiment=NAME           make a ready-made sweep or run
        perceptron resume RUN [key=a,b ...]   finish a sweep, or add jobs to it

      Look at the results:
        perceptron runs                       list recent runs and sweeps
        perceptron show [RUN]                 print a summary again, with the weights
        perceptron steps [RUN]                print the training, example by example
        perceptron compare [RUN ...]          compare the scores, and say if one is best
        perceptron plot RUN [NAME]            save a plot as PDF, SVG or PNG
        perceptron report [RUN ...]           write a report as one HTML page
        perceptron ui [RUN]                   open MLflow's UI in your browser

      Use, check and share them:
        perceptron predict RUN FILE ...       classify new rows with a trained model
        perceptron rerun RUN [key=value ...]  run it again, and check that the result is the same
        perceptron diff A B                   show what differs between two runs or sweeps
        perceptron export RUN FILE.zip        write a run or a sweep to one file
        perceptron import FILE.zip ...        add exported runs to your store
        perceptron verify PATH ...            check exported runs without importing them

      RUN is a run's id, the start of its id, its name, or `last`. SWEEP:best is a sweep's leader.
      Each subcommand has its own help, as in `perceptron compare --help`.

      Examples:
        perceptron dataset=xor features.degree=2
        perceptron dataset=file dataset.path=my_data.csv
        perceptron -m dataset=moons train=classic,kernel dataset.folds=5

      Flags:
        -m, --multirun    make a sweep
        --plugin FILE.py  use your own loaders, steps, classifiers, metrics or figures
        --cfg job         print the config, and run nothing
        --version         print the version
        --hydra-help      list the other flags, which come from the Hydra library

      Choose a dataset, a learner or an experiment, as in train=mlp:

      $APP_CONFIG_GROUPS
      Change a key, as in train.learning_rate=0.1. Below are the keys and their defaults. Each dataset
      and learner has its own: try `perceptron train=mlp --help`. docs/reference/keys.md explains them.

      $CONFIG
