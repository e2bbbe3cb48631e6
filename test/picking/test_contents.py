"""What a made-up map shows of the workspace."""

import numpy as np
import pytest

from evseg_ros.grasping.situation import Situation
from evseg_ros.picking.contents import Contents
from evseg_ros.settings import Settings
from support.made_up_maps import scene


@pytest.mark.parametrize(("shadow", "is_too_dark"), [(30, False), (10, True)])
def test_a_floor_is_too_dark_if_a_shadow_on_it_could_hide_an_object(shadow, is_too_dark):
    picture = np.full((100, 100), 100, np.float32)
    picture[:, :38] = shadow
    scene_map = scene(picture=picture, black_level=20.0, sigmas=np.zeros(100))
    settings = Settings(workspace_min=[0.3, -0.2, 0], workspace_max=[0.5, 0, 0.3])
    assert Contents(Situation(scene=scene_map), settings).is_too_dark() is is_too_dark
