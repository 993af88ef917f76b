# @package dataset
# The defaults for finding the rows of a table that must stay on one side of every split.
group: auto
group_copies: null
group_neighbours: null
left_out: null
text: auto
test_overlap: set_aside
time: null
