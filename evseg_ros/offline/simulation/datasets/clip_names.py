"""Names the files in a clip's folder.

The names have a module of their own, so that reading a clip does not import the renderer.
"""

CLIP_NAME = "clip.aedat4"
TRUTH_FOLDER = "truth"
# The truth folder holds these two: the true grasps, and an empty file that tells a report to mark
# the clip as simulated.
GRASPS_NAME, SIMULATED_NAME = "objects.jsonl", "simulated"
