"""A node of the client's own, which is spun only while a call waits."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import rclpy
from rclpy.executors import SingleThreadedExecutor

_SPIN_S = 0.02


class Connection:
    """A private node. Call `rclpy.init` first, and use it from one thread at a time.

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
        # Ctrl-C raises an exception at any point in the main thread. Within the executor, that can
        # lose the reply to a goal, and then the goal cannot be cancelled.
        self._spinner = ThreadPoolExecutor(1)

    def wait_until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Says whether the condition came true in time."""
        deadline = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline:
                return False
            self._spinner.submit(self._executor.spin_once, _SPIN_S).result()
        return True

    def close(self) -> None:
        self._spinner.shutdown()
        self._executor.shutdown()
        self.node.destroy_node()
