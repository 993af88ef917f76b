# @package dataset
# The defaults for what a table's columns hold.
test_fraction: 0.2
label: null
pair: null
drop: []
categorical: []
scale: auto
declared_categories: true
tick_boxes: true
tidy_classes: true
sparse: true
# With null, the run detects each of these from the data.
missing: null
keep_na: null
merge_case: null
