"""On bytes the kernel sums in 16 and 32 bits. It must give what floats give, up to any size."""

import numpy as np
import pytest

from pipeline.learners.linear import fast
from pipeline.learners.linear.fast import CompiledLinear
from pipeline.model.linear import Linear


@pytest.mark.parametrize("width", [16, 784, 2064, 2100, 50_000])
def test_scores_around_the_limit(width):
    x, limit = np.full((1, width), 255, np.uint8), fast.int16_limit(width - width % 16)
    for size in (limit, limit + 1, 2**15 - 1, 2**15, 2**16, 2**40, 0.5):
        for count, sign in ((1, 1), (6, -1)):
            w = np.full((count, width + 1), float(sign * size))
            assert (CompiledLinear(w, 1.0).scores(x) == sign * size * (255 * width + 1)).all()


@pytest.mark.parametrize("width", [35, 4000])
@pytest.mark.parametrize("first", [0, 1])
def test_weights_that_outgrow_the_limit_while_they_learn(width, first):
    x = np.random.default_rng(0).integers(200, 256, (2, width), dtype=np.uint8)
    y, order = np.zeros(2, np.int32), np.arange(900) % 2
    margin = 255.0 * width * 80_000  # it stops the updates when weights are far past 16 bits
    found = []
    for rows in (x, x.astype(float)):
        w = fast.aligned(np.zeros((1, width + 1)))
        found.append((fast.learn(w, first, rows, 255.0, y, order, margin, w[:0], 0), w.tolist()))
    assert found[0] == found[1] and 300 < found[0][0] < 900


@pytest.mark.parametrize("shape", [(70_000, 3), (5_000, 40)])
def test_numpy_scores_many_rows_as_the_kernel_does(shape):
    random = np.random.default_rng(0)
    x, w = random.normal(size=shape), random.normal(size=(3, shape[1] + 1))
    assert np.array_equal(Linear(w, 1.0).scores(x), CompiledLinear(w, 1.0).scores(x))
