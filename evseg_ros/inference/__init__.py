"""Runs the networks on ONNX Runtime, and turns the segmenter's outputs into candidate masks.

`evseg_ros.tracking` calls this package for the windows that it chooses as keyframes. Read
`inputs.py` first, which encodes a window as the network's inputs. `detector.py` then runs the
segmenter through `model.py`, and `proposals.py` reduces its outputs to one mask for each object.
`empty_scene.py` rejects those masks if the view seems to be empty. The masks have no ids yet:
`tracking/tracker.py` associates them with tracks.
"""
