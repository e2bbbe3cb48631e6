import pytest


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
