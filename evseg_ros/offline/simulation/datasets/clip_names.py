"""What a clip's folder holds. Reading one needs no renderer, so the names stand apart."""

CLIP_NAME = "clip.aedat4"
TRUTH_FOLDER = "truth"
# In the truth's folder: the true grasps, and an empty file that lets a report say "simulated".
GRASPS_NAME, SIMULATED_NAME = "objects.jsonl", "simulated"
