import os

import pytest
from hypothesis import settings

from support.streams import ROOT, SHARED_DATA

# Before anything starts DDS. The domain keeps a developer's own robot out of the tests.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_LOCALHOST_ONLY"] = "1" if os.environ.get("ROS_DISTRO") == "humble" else ""
os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 60)
os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(ROOT / "test/support/quick_discovery.xml")

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return SHARED_DATA


@pytest.fixture
def graph(tmp_path, monkeypatch):
    import rclpy

    from support.graph import Graph

    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))
    rclpy.init()
    graph = Graph(tmp_path / "node.log")
    yield graph
    graph.close()
    rclpy.shutdown()
