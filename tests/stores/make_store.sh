#!/bin/bash
# Fills the current, empty folder with the store of a release. README.md says how to pack it.
set -euo pipefail
examples=$(dirname "$0")/../../examples
cp "$examples/fruit.csv" "$examples/messages.tsv" .
cat "$examples/my_rule.py" - >my_rule.py <<'END'


def grid(side=8):
    x = np.array([[a, b] for a in range(side) for b in range(side)], float)
    return x, np.where(x[:, 0] > x[:, 1], "below", "above")


def share_right(y_true, y_pred):
    return np.mean(y_true == y_pred)
END
for row in $(seq 40); do echo "$((row % 2)) $((row % 2 + 1)):1 $((row % 7 + 3)):0.$row"; done >rows.svm

bare=(report.plots=false report.model=false)
fruit=(dataset=file dataset.path=fruit.csv)
perceptron "${fruit[@]}" dataset.val_fraction=0.2 tracking.name=fruit tracking.tags.course=ml
perceptron dataset=xor dataset.n_samples=40 features.degree=2 train.init=random report.plots=false
perceptron dataset=and train=classic train.shuffle=false "train.init=[1,-1,0]" "${bare[@]}"
perceptron dataset=mnist_2v5 dataset.source=sample features.deskew=true train=averaged \
    train.jitter=1 train.epochs=2 "${bare[@]}"
perceptron dataset=circles train=kernel train.kernel=rbf dataset.label_noise=0.1 report.plots=false
perceptron dataset=file dataset.path=messages.tsv report.plots=false
perceptron dataset=file dataset.path=rows.svm dataset.sparse=true "${bare[@]}"
perceptron "${fruit[@]}" dataset.time=weight "features.steps=[MinMaxScaler]" report.plots=false
perceptron --plugin my_rule.py dataset=plugin dataset.loader=grid train=MyRule \
    "report.metrics=[share_right]" report.plots=false
python -c "
import pandas, pipeline
pipeline.run('report.plots=false', 'report.model=false', data=pandas.read_csv('fruit.csv'))"
perceptron -m "${fruit[@]}" dataset.folds=3 train=lesson,classic,averaged,pocket,kernel,mlp,GaussianNB \
    train.hidden=8 "train.tune.margin=[0,1]" "${bare[@]}" tracking.name=learners
perceptron -m dataset=moons,circles dataset.val_fraction=0.2 train=classic,kernel "${bare[@]}"
perceptron +experiment=optuna dataset=moons hydra.sweeper.n_trials=2 "${bare[@]}"
perceptron predict fruit fruit.csv >predictions.csv
perceptron compare learners --format csv >compared.csv
