"""The compiled shuffle is NumPy's, so stored runs keep their order of rows."""

import numpy as np

from pipeline.learners.shuffling import permutation


def test_one_stream_gives_numpys_permutations_one_after_another():
    ours, numpys = np.random.RandomState(3), np.random.RandomState(3)
    for count in (0, 1, 2, 3, 4, 5, 1023, 1024, 1025, 70_000, 9):
        assert np.array_equal(permutation(ours, count), numpys.permutation(count))
