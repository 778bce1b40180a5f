"""Rigid motion and strain, on fields made by formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fields import field_of

from speckleqc.synth.motions import Shift, affine, bulge, chain

CENTRE = (499.5, 499.5)


def slipped(where, slip_px):
    return lambda x, y: (np.where(where(x, y), slip_px, 0.0), np.zeros_like(y))


@given(st.floats(-10, 10), st.floats(-160, 160), st.floats(0.3, 50), st.integers(50, 450), st.booleans())
def test_rigid_motion_does_not_absorb_a_slip(degrees, dx, slip_px, width_px, upright):
    slip = slipped(lambda x, y: (x if upright else y) < width_px, slip_px)
    field = field_of(chain(slip, chain(affine(CENTRE, degrees=degrees), Shift(dx, -7))), noise_px=0.01)
    rigid, rest = field.rigid, field.without_rigid()
    assert (rigid.dx_px, rigid.dy_px, rigid.degrees) == pytest.approx((dx, -7, degrees), abs=0.01)
    assert np.allclose((rest.dx, rest.dy), slip(field.x, field.y), atol=0.06)


def test_too_few_cells_have_no_rigid_motion_and_no_strain():
    field = field_of(slipped(lambda x, y: (x > 100) | (y > 50), np.nan))
    assert field.rigid is None
    assert field.without_rigid() is field
    assert np.isnan([field.strain.xx, field.strain.yy, field.strain.xy]).all()


@given(st.floats(-10, 10), st.floats(-0.05, 0.05), st.floats(-0.05, 0.05))
def test_strain_is_blind_to_rotation(degrees, along_x, along_y):
    field = field_of(affine(CENTRE, degrees=degrees, strain_x=along_x, strain_y=along_y))
    for strain in (field.strain, field.without_rigid().strain):
        assert np.allclose(strain.xx, along_x + along_x**2 / 2)
        assert np.allclose(strain.yy, along_y + along_y**2 / 2)
        assert np.allclose(strain.xy, 0)


def test_shear_is_half_the_change_of_angle():
    assert np.allclose(field_of(lambda x, y: (0.01 * y, 0 * x)).strain.xy, 0.005)


@pytest.mark.parametrize("slip_px", [0.3, 4, 80])
@pytest.mark.parametrize(
    "where",
    [
        lambda x, y: x > 500,
        lambda x, y: x + y > 900,
        lambda x, y: x < 50,
        lambda x, y: abs(x - 525) < 25,
        lambda x, y: np.maximum(abs(x - 500), abs(y - 500)) < 50,
    ],
)
def test_strain_does_not_smear_across_a_tear(where, slip_px):
    strain = field_of(slipped(where, slip_px), noise_px=0.003).strain
    assert np.nanmax(np.abs([strain.xx, strain.yy, strain.xy])) < 0.0005
    assert np.isfinite(strain.xx).mean() >= 0.9


def test_a_blister_is_not_taken_for_a_tear():
    strain = field_of(bulge((524.5, 474.5), 300, 0.02), noise_px=0.003).strain
    assert np.isfinite(strain.xx).all()
    assert strain.xx[9, 10] == pytest.approx(0.02, rel=0.1)
