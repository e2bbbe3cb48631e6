"""From masks to grasps."""
