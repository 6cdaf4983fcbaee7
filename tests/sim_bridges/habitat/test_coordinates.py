import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS
from sim_bridges.camera import HORIZONTAL_FOV
from sim_bridges.habitat.library import from_habitat, heading_of, rotation_of, to_habitat


def test_points_and_rotations_convert_to_their_known_values():
    assert to_habitat([1, 2, 3]) == (1, 3, -2)
    assert from_habitat((1, 3, -2)).tolist() == [1, 2, 3]
    assert rotation_of(math.pi / 2, 0) == pytest.approx((0, -math.sqrt(0.5), 0, math.sqrt(0.5)))
    assert math.degrees(heading_of((0, -2, 0, 2))) == pytest.approx(90)
    assert math.degrees(HORIZONTAL_FOV) == pytest.approx(75.178, abs=1e-3)


def test_each_views_rotation_looks_along_its_bearing_with_a_level_horizon():
    for heading, elevation in zip(VIEW_HEADINGS, VIEW_ELEVATIONS, strict=True):
        rotation = rotation_of(heading, elevation)
        ahead, right = Rotation.from_quat(rotation).apply([(0, 0, -1), (1, 0, 0)])
        bearing = np.array([math.sin(heading), math.cos(heading), math.tan(elevation)]) * math.cos(elevation)
        assert from_habitat(ahead) == pytest.approx(bearing)
        assert from_habitat(right) == pytest.approx([math.cos(heading), -math.sin(heading), 0])
        assert math.remainder(heading_of(rotation) - heading, math.tau) == pytest.approx(0)
