"""Instance masks and grasps from an event camera."""

import os

__version__ = "0.1.0"

# A robot does not phone home. Both libraries read these as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
