# @package dataset
# What a table's columns hold. A column is given by name, or by number from 1.
test_fraction: 0.2  # 0 trains on every row, and tests on the same rows
label: null         # by default a column named like a label, or a last one that stands out
pair: null          # two classes, the positive first; by default all are trained
drop: []            # columns to leave out
categorical: []     # columns to one-hot encode, although they hold numbers
scale: auto         # standard for tables, sparse for mostly zeros, pixels for images, or none
declared_categories: true  # a column that the data declares as categories is just those
tick_boxes: true    # in a column of one value and gaps, the gaps are a category
tidy_classes: true  # + is the positive class beside -, and 1.000e+00 is named 1
sparse: true        # wide rows of LIBSVM, sparse ARFF or a sparse matrix stay sparse
# Each of these is found by itself when null.
missing: null       # the words that mean a missing value
keep_na: null       # columns in which NA is a value all the same
merge_case: null
