"""Turns masks into grasps.

Open `estimator.py` first. It takes each window's masks and returns the grasps in metres. The other
files follow in the order of its work:

1. `camera` looks up the lens and the pose. `gripper_mask` leaves out the gripper's own pixels.
2. `map_updater` starts the worker that builds a map, and takes over its results.
3. `planner` plans a grasp for each object, in that worker. For parallel jaws, `jaws` uses
   `candidates`, `profiles`, `collision` and `checks`. For a cup, `suction` uses `faces`. Both
   return a `plan`.
4. `planned_objects` checks the plans against every later window, with `mask_lookup`, `slides` and
   `new_masks`.
5. `grasp` defines what users get, `reasons` says why an object has no grasp, and `situation` holds
   what the `picking` package answers from.

When a planner asks, `search` tries more jaw grasps, as `grips`. It chooses their openings with
`sections`, and rates them with `chances`.

`pixels` stands apart. It finds a grasp in the image from a mask alone, and needs no map.
"""
