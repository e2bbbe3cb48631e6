"""Builds a 3D map of the scene from pictures whose camera poses are known.

Open `mapper.py` first. It runs in every window, and uses `keyframes`, `changes`, `rest` and
`schedule`. When a map is due, it returns a snapshot of the keyframes.

Open `builder.py` next. It turns that snapshot into a map in a worker thread, in this order:

1. `measurement` finds the heights of the edges. It cleans the pictures (`pictures`, `alignment`),
   fits the rig's errors (`features`, `adjustment`), and matches the edges (`stereo`, `refinement`,
   `faint_edges`).
2. `table` finds the surface that the objects stand on.
3. `objects` gives each mask a shape, and `motion` and `displaced` test whether it stood still.
4. `obstacles` lists all that a gripper could hit, with the help of `walls`, `leaning` and
   `given_bin`.

`scene_map` defines the result, `cloud` the part of it that users get, and `reasons` the messages
of a map that allows no grasp. `cameras`, `lens`, `cells`, `workspace` and `quick` hold shared
geometry and array functions. The method is described in docs/mapping.md.
"""
