import json

import numpy as np
import pytest
from PIL import Image

from glancekey import BadInput
from glancekey_export.instances.audit import Embedded, audit

LABELS = np.repeat(np.arange(60), 3)


def instance(name, seed, *, noise=0.5, size=128, people=0, offset=0.0, member=True):
    """A model that sees the traits drawn from `people`, along axes drawn from `seed`."""
    traits = np.random.default_rng([0, people]).normal(size=(660, 128))
    traits = np.concatenate([traits[60:], traits[LABELS]])
    traits += noise * np.random.default_rng(list(name.encode())).normal(size=traits.shape)
    axes = np.linalg.qr(np.random.default_rng([1, seed]).normal(size=(size, 128)))[0]
    features = (traits @ axes.T + offset).astype(np.float32)
    return Embedded(name, features[:600], features[600:], member)


def problems(*pool, **options):
    return {v.name: " ".join(v.problems) for v in audit(pool, LABELS, **options).rejected}


def test_separately_seeded_instances_pass_and_a_linear_map_undoes_it():
    result = audit([instance("a", 1), instance("b", 2), instance("c", 5)], LABELS)
    assert not result.rejected
    assert result.cross_genuine[0][1] == pytest.approx(result.cross_genuine[1][0])
    assert result.cross_genuine[0][1] < result.instances[0].separation.threshold
    assert result.mapped_accepted[0][1] > 0.99
    assert result.spread()["d_prime"]["deviation"] < 0.5
    assert json.loads(json.dumps(result.report(), allow_nan=False))["cross_genuine"][0][0] is None


def test_the_map_carries_nothing_between_models_that_see_different_traits():
    result = audit([instance("a", 1), instance("b", 2, people=1)], LABELS)
    assert result.mapped_accepted[0][1] < 0.02
    assert abs(result.mapped_cosine[0][1]) < 0.05


def test_the_later_of_two_compatible_instances_is_rejected():
    found = problems(instance("a", 1), instance("b", 2), instance("twin", 1, member=False))
    assert list(found) == ["twin"]
    assert "compatible with a" in found["twin"]


def test_an_offset_does_not_hide_compatibility():
    assert "compatible" in problems(instance("a", 1, offset=3), instance("b", 1, offset=-3))["b"]


def test_a_less_accurate_candidate_is_rejected_and_counts_against_no_one():
    pool = (
        instance("a", 1),
        instance("weak", 2, noise=0.8, member=False),
        instance("b", 2, member=False),
    )
    found = problems(*pool)
    assert list(found) == ["weak"]
    assert "less accurate" in found["weak"]
    assert list(problems(*pool, tolerance=0.6)) == ["b"]


@pytest.mark.parametrize("tolerance", [-0.1, 2, float("nan")])
def test_a_senseless_tolerance_is_refused(tolerance):
    with pytest.raises(BadInput, match="tolerance"):
        audit([instance("a", 1)], LABELS, tolerance)


def test_instances_of_different_sizes_are_compared_through_the_map_and_drawn(tmp_path):
    pytest.importorskip("matplotlib")
    from glancekey_export.instances.audit_picture import draw

    result = audit([instance("a", 1), instance(r"$\wide$", 2, size=160)], LABELS)
    assert result.cross_genuine[0][1] is None
    assert result.mapped_accepted[1][0] > 0.99
    draw(result, tmp_path / "matrix.png")
    with Image.open(tmp_path / "matrix.png") as picture:
        assert picture.format == "PNG"
        assert picture.width == 2 * picture.height
