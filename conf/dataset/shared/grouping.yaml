# @package dataset
# Which rows of a table depend on one another. A key that is null is found by itself.
group: auto         # a column whose rows stay on one side of every split, or none
group_copies: null  # whether copies of a row stay on one side of every split
left_out: null      # columns that are no features: ids, row counters, names, empty ones
