"""`features.deskew`, against SciPy's affine transform."""

import numpy as np
from scipy import ndimage

from pipeline.datasets.sources.mnist import SAMPLE
from pipeline.model.transform_deskew import deskew


def test_it_is_the_shear_that_the_moments_give():
    with np.load(SAMPLE) as sample:
        images = sample["x_test"].reshape(-1, 28, 28)[::50, :, 2:]
    x = images.reshape(len(images), -1)
    found = deskew(x / 255, (28, 26), 1.0)
    for image, ours in zip(images / 255, found, strict=True):
        places = np.indices(image.shape).reshape(2, -1)
        spread = np.cov(places, aweights=image.ravel())
        shear = np.array([[1, 0], [spread[0, 1] / spread[0, 0], 1]])
        offset = ndimage.center_of_mass(image) - shear @ [13.5, 12.5]
        theirs = ndimage.affine_transform(image, shear, offset, order=1, mode="grid-constant")
        np.testing.assert_allclose(ours, theirs.ravel(), atol=1e-5)

    as_bytes = deskew(x, (28, 26), 255.0)
    assert as_bytes.dtype == np.uint8 and np.abs(as_bytes - 255 * found).max() < 0.501
    assert np.array_equal(deskew(x[3:4].astype(float), (28, 26), 255.0), as_bytes[3:4])


def test_a_blank_image_and_a_flat_line_are_only_centred():
    x = np.zeros((2, 9), np.uint8)
    x[1, :3] = 255
    assert deskew(x, (3, 3), 255.0).tolist() == [[0] * 9, [0, 0, 0, 255, 255, 255, 0, 0, 0]]


def test_it_is_refused_for_what_is_no_image(perceptron):
    assert "is for images" in perceptron("features.deskew=true", status=2).err
