"""A node of the client's own, which is spun only while a call waits."""

import time
from collections.abc import Callable
from uuid import uuid4

import rclpy
from rclpy.executors import SingleThreadedExecutor

_TURN_S = 0.02


class Connection:
    """Call `rclpy.init` first, and use it from one thread at a time.

    It never spins the caller's nodes, and its time limits are on the real clock. It therefore
    works inside a callback, and with or without `use_sim_time`.
    """

    def __init__(self, name: str, namespace: str) -> None:
        self.node = rclpy.create_node(
            f"{name}_{uuid4().hex[:8]}",
            namespace=namespace,
            # The program's own name, namespace and parameters are not meant for this node.
            use_global_arguments=False,
            start_parameter_services=False,
        )
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def wait_until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Says whether the condition came true in time."""
        deadline = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline:
                return False
            self._executor.spin_once(_TURN_S)
        return True

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()
