import numpy as np

from evseg_ros.inference.empty_scene import EmptySceneGate
from evseg_ros.inference.proposals import MaskCandidates
from evseg_ros.settings import Settings


def admitted(gate, *scores, left=20):
    logits = np.full((len(scores), 64, 88), -5, np.float32)
    logits[:, 20:30, left : left + 10] = 5
    candidates = gate.admit(MaskCandidates(np.array(scores, np.float32), logits))
    assert len(candidates.logits) == len(candidates.scores)
    return len(candidates.scores)


def test_a_doubtful_object_needs_company():
    assert admitted(EmptySceneGate(Settings(scene_threshold=0.55))) == 0
    assert admitted(EmptySceneGate(Settings(scene_threshold=0.55)), 0.45) == 0
    assert admitted(EmptySceneGate(Settings(scene_threshold=0.55)), 0.45, 0.4, 0.4) == 3
    assert admitted(EmptySceneGate(Settings(scene_threshold=0.55)), 0.7, 0.3) == 2
    assert admitted(EmptySceneGate(Settings(scene_threshold=0)), 0.3) == 1


def test_an_object_at_the_pictures_edge_counts_for_less():
    assert admitted(EmptySceneGate(Settings(scene_threshold=0.55)), 0.6) == 1
    assert admitted(EmptySceneGate(Settings(scene_threshold=0.55)), 0.6, left=0) == 0


def test_a_view_does_not_blink_when_its_score_wavers():
    gate = EmptySceneGate(Settings(scene_threshold=0.55))
    assert [admitted(gate, score) for score in (0.5, 0.6, 0.5, 0.3, 0.5)] == [0, 1, 1, 0, 0]
