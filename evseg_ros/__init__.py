"""Instance masks and grasps from an event camera.

To follow one event from the wire to a grasp, read these in order. Each package's own docstring says
which of its files to open first.

1. `sensor` decodes the driver's messages into events and frames.
2. `windows` cuts those into 25 ms windows.
3. `pipeline.py` takes each window through the remaining steps.
4. `perception.py` gets masks with lasting ids from `tracking`, which runs the networks in
   `inference`.
5. `grasping` plans grasps in metres, on the map that `mapping` builds.
6. `output` turns each `Result`, from `results.py`, into messages and files.

`nodes` runs this pipeline in ROS 2, and `cli` runs it on recordings. `picking` answers a planner
from the results. `offline` holds what never runs on the robot, such as training and simulation.
"""

import os

__version__ = "0.3.0"

# These turn off telemetry, which a robot must not send. ONNX Runtime and the Hugging Face hub read
# them when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
