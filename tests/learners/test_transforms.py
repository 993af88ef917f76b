"""The transforms in a run and in a stored model. Deskewing is checked against SciPy."""

import io

import numpy as np
import pytest
from scipy import ndimage

from pipeline.datasets.sources.mnist import SAMPLE
from pipeline.model import Model
from pipeline.model.transform_degree import Polynomial
from pipeline.model.transform_deskew import deskew
from tests.support import result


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


def test_a_stored_model_deskews_what_it_predicts():
    words = ("dataset=mnist_2v5", "dataset.source=sample", "dataset.train_size=100")
    run = result(*words, "features.deskew=true")
    images, [w] = run.data.test.x[:20], run.model.weights
    expected = deskew(images, (28, 28), 255.0) / 255 @ w[:-1] + w[-1]
    np.testing.assert_allclose(
        Model.from_bytes(run.model.to_bytes()).scores(images)[:, 0], expected
    )


def test_the_run_learns_from_and_is_tested_on_deskewed_images():
    run = result("dataset=mnist_2v5", "dataset.source=sample", "features.deskew=true")
    for part, examples in (
        (run.data.train, run.examples.train),
        (run.data.test, run.examples.test),
    ):
        assert np.array_equal(examples.x[:9], deskew(part.x[:9], (28, 28), 255.0))


def pixel_products():
    """A run on images of 8 × 8 pixels, with both transforms."""
    x = np.random.default_rng(0).integers(256, size=(40, 64))
    np.savetxt("images.csv", np.column_stack([x, np.arange(40) % 2]), "%d", ",")
    words = ("dataset=file", "dataset.path=images.csv", "dataset.label=65", "dataset.scale=pixels")
    return result(*words, "features.deskew=true", "features.degree=2")


def edited(model, **changes):
    """Loads the model's file after some arrays were changed, or removed with None."""
    arrays, file = dict(np.load(io.BytesIO(model.to_bytes()))) | changes, io.BytesIO()
    np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    return Model.from_bytes(file.getvalue())


@pytest.mark.parametrize("changes", [{}, {"transforms": None}], ids=["format 3", "format 2"])
def test_products_are_made_of_deskewed_pixels_that_count_from_0_to_1(changes):
    run = pixel_products()
    images, [w] = run.data.test.x, run.model.weights
    x = deskew(images, (8, 8), 255.0) / 255
    products = [x[:, i] * x[:, j] for i in range(64) for j in range(i, 64)]
    expected = np.column_stack([x, *products]) @ w[:-1] + w[-1]
    np.testing.assert_allclose(edited(run.model, **changes).scores(images)[:, 0], expected)


@pytest.mark.parametrize("stored", ['{"other": 1}', '{"../x": 1}', '{"degree": "2"}', "7", "{"])
def test_a_file_with_an_unknown_or_damaged_transform_is_refused(stored):
    with pytest.raises(ValueError):
        edited(pixel_products().model, transforms=np.bytes_(stored))


def test_a_transform_learns_from_the_training_rows_of_each_fold_and_no_others(monkeypatch):
    sizes = []
    monkeypatch.setattr(Polynomial, "learn", lambda self, x, y: sizes.append(len(x)) or {})
    result("dataset.n_samples=50", "dataset.folds=4", "features.degree=2")
    assert sizes == [40, 30, 30, 30, 30]


def test_a_model_stores_what_its_transform_learned_and_its_digest_covers_that(monkeypatch):
    monkeypatch.setattr(Polynomial, "learn", lambda self, x, y: {"rows": np.array(len(x))})
    model = result("features.degree=2").model
    assert edited(model).transforms[0].learned == {"rows": 40}
    assert edited(model).sha256 == model.sha256
    assert edited(model, **{"features.degree.rows": np.array(41)}).sha256 != model.sha256
