# @package dataset
# Which rows of a table depend on one another. A key that is null is found by itself.
group: auto              # a column whose rows stay on one side of every split, or none
group_copies: null       # whether copies of a row stay on one side; near adds almost equal rows
group_neighbours: null   # neighbouring rows stay together in stretches of about so many, or 0
left_out: null           # columns that are no features: ids, row counters, names, empty ones
text: auto               # columns of free text; auto takes those that hold sentences, and [] none
test_overlap: set_aside  # or keep: a test file's rows that share a copy or a group with training
time: null               # a column: test on the latest rows, and cut the folds by time
