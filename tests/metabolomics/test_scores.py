import json

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse import csr_array

from airflow_provider_serverless_sort.metabolomics.grid import Grid
from airflow_provider_serverless_sort.metabolomics.scores import (
    chaos_score,
    score_ions,
    spatial_score,
    spectral_score,
)
from tests.support.spectra import SHARED, needs_shared


def batched(images, heights, mask):
    """The three scores, and then MSM, of images that are ion by centroid by row by column."""
    grid = Grid.around(*np.nonzero(mask)[::-1])
    sparse = [csr_array(image.reshape(len(images), -1)) for image in images.swapaxes(0, 1)]
    scores = (
        spectral_score(sparse, heights),
        spatial_score(sparse, heights, grid.pixels),
        chaos_score(sparse[0], grid),
    )
    return np.column_stack(scores), score_ions(sparse, heights, grid).prod(axis=1)


def plain(images, t, mask):
    first = images[0]
    if not first.any():
        return 0, 0, 0
    observed = images[:, first > 0].sum(axis=1)
    spectral = 1 - np.abs(t / np.linalg.norm(t) - observed / np.linalg.norm(observed)).mean()
    correlations = [
        np.corrcoef(first[mask], other[mask])[0, 1] if np.ptp(first[mask]) and np.ptp(other[mask]) else 0
        for other in images[1:]
    ]
    spatial = np.clip(np.average(correlations, weights=t[1:]), 0, 1) if (first > 0).sum() > 1 else 0
    counts = []
    for level in range(30):
        dilated = ndimage.binary_dilation(first > first.max() * level / 30)
        counts.append(ndimage.label(ndimage.binary_erosion(dilated, np.ones((3, 3)), border_value=1))[1])
    chaos = 1 - np.mean(counts) / (first > 0).sum()
    return (spectral if spectral < 1 else 0), spatial, (chaos if chaos < 1 else 0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (4, 2), (13, 17)])
def test_against_the_plain_definitions(shape):
    random = np.random.default_rng(shape)
    mask = random.random(shape) < 0.9
    mask[0, 0] = mask[-1, -1] = True
    density = random.choice([0, 0.05, 0.3, 0.7, 1], (60, 4, 1, 1))
    # Small whole numbers fall exactly on thresholds.
    images = random.integers(1, 61, (60, 4, *shape)) * (random.random((60, 4, *shape)) < density) * mask * 1.0
    images[0], images[1, 2] = 0.1 * mask, 1e9 / 3 * mask
    heights = random.uniform(1, 100, (60, 4))
    wanted = np.array([plain(*ion, mask) for ion in zip(images, heights, strict=True)], float)
    scores, msm = batched(images, heights, mask)
    assert scores == pytest.approx(wanted, abs=1e-9)
    assert msm == pytest.approx(wanted.prod(axis=1), abs=1e-9)


def test_a_lone_centroid_scores_nothing():
    images = np.zeros((1, 4, 5, 5))
    images[0, 0, 1:4, 1:4] = 7
    scores, _ = batched(images, np.array([[100.0, 0, 0, 0]]), np.ones((5, 5), bool))
    assert scores[0, :2].tolist() == [0, 0]


@needs_shared
def test_the_scores_of_metaspace():
    vectors = json.loads((SHARED / "metric_vectors.json").read_text())
    assert len(vectors) == 40
    for vector in vectors:
        images = np.array([vector["images"]], float)
        scores, _ = batched(images, np.array([vector["theo_ints"]]), np.ones(images.shape[2:], bool))
        assert scores[0] == pytest.approx(
            [vector[name] for name in ("spectral", "spatial", "chaos")], abs=1e-6
        )
