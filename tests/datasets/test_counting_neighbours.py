"""The shortcut in the search for near copies counts what comparing all pairs counts."""

import numpy as np
import pytest

from pipeline.datasets.roles import measurements


@pytest.mark.parametrize("spread", [1, 8, 40])
def test_points_within_each_radius_are_counted(spread):
    points = np.random.default_rng(spread).integers(-spread, spread, (300, 3))
    distances = np.abs(points[:40, None] - points).max(axis=2)
    expected = [(distances <= radius).sum(axis=1).tolist() for radius in (2, 6)]
    assert measurements._count_within(points[:40], points, [2, 6]).tolist() == expected
