PYTHON ?= python3
RUN_VENV ?= .venv
TEST_VENV ?= .venv-test
KILTED_VENV ?= .venv-kilted
PEERS_VENV ?= .venv-peers

# A sourced ROS must not leak into these environments, and DDS stays on this computer.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH RMW_IMPLEMENTATION
export ROS_AUTOMATIC_DISCOVERY_RANGE = LOCALHOST

INSTALL = -m pip install --quiet --constraint requirements/constraints.txt
TEST_BIN = $(abspath $(TEST_VENV))/bin
# The nodes must also run without MoveIt's messages, which take the longest to build.
KILTED_MESSAGES = $(filter-out control_msgs moveit_msgs,$(notdir $(wildcard test/messages/*)))

# These need neither PyTorch, ROS nor OpenGL, and must stay under a minute together.
QUICK_TESTS = \
	test/test_docs.py test/test_settings.py test/mapping test/output test/sensor test/windows \
	test/calibration/test_detection.py test/picking/test_loop.py test/picking/test_offers.py \
	$(patsubst %,test/formats/test_%.py,folders models) \
	$(patsubst %,test/inference/test_%.py,empty_scene inputs) \
	$(patsubst %,test/tracking/test_%.py,association frame_average shape_priors table table_rules) \
	$(patsubst %,test/grasping/test_%.py,candidates checks collision jaws new_masks pixels profiles suction)

.PHONY: demo test test-quick test-kilted lint benchmark

demo: $(RUN_VENV)/.ready
	$(RUN_VENV)/bin/evseg demo --overwrite

test: $(TEST_VENV)/.ready
	$(TEST_BIN)/python -m pytest

test-quick: $(RUN_VENV)/.ready-to-test
	$(RUN_VENV)/bin/python -m pytest $(QUICK_TESTS)

test-kilted: $(KILTED_VENV)/.ready
	$(KILTED_VENV)/bin/python -m pytest test/nodes

lint: $(TEST_VENV)/.ready
	$(TEST_BIN)/ruff check .
	$(TEST_BIN)/ruff format --check .
	$(TEST_BIN)/mypy
	$(TEST_BIN)/lint-imports

benchmark: $(TEST_VENV)/.ready $(PEERS_VENV)/.ready
	$(TEST_BIN)/python benchmarks/speed.py --peers $(PEERS_VENV)

$(PEERS_VENV)/.ready: requirements/peers.txt
	@echo "Setting up $(PEERS_VENV): about 6 GB, most of it PyTorch"
	$(PYTHON) -m venv $(PEERS_VENV)
	touch $(PEERS_VENV)/COLCON_IGNORE
	$(PEERS_VENV)/bin/python $(INSTALL) --requirement requirements/peers.txt
	touch $@

$(KILTED_VENV)/.ready: setup.py $(wildcard requirements/*.txt test/messages/*/*)
	@echo "Setting up $(KILTED_VENV)"
	$(PYTHON) -m venv $(KILTED_VENV)
	touch $(KILTED_VENV)/COLCON_IGNORE
	$(KILTED_VENV)/bin/python $(INSTALL) --editable '.[test]' setuptools --requirement requirements/ros-wheels-kilted.txt
	PATH="$(abspath $(KILTED_VENV))/bin:$$PATH" $(KILTED_VENV)/bin/python tools/build_test_messages.py $(KILTED_MESSAGES)
	touch $@

$(RUN_VENV)/.ready: setup.py requirements/constraints.txt
	@echo "Setting up $(RUN_VENV)"
	$(PYTHON) -m venv $(RUN_VENV)
	touch $(RUN_VENV)/COLCON_IGNORE
	$(RUN_VENV)/bin/python $(INSTALL) --editable .
	touch $@

$(RUN_VENV)/.ready-to-test: $(RUN_VENV)/.ready
	$(RUN_VENV)/bin/python $(INSTALL) --editable '.[test]'
	touch $@

$(TEST_VENV)/.ready: setup.py $(wildcard requirements/*.txt test/messages/*/*)
	@echo "Setting up $(TEST_VENV): about 6 GB, most of it PyTorch"
	$(PYTHON) -m venv $(TEST_VENV)
	touch $(TEST_VENV)/COLCON_IGNORE
	$(TEST_BIN)/python $(INSTALL) --editable '.[label,train,test]' --requirement requirements/dev.txt
	@# It asks for OpenCV's desktop build, which would overwrite the headless one.
	$(TEST_BIN)/python $(INSTALL) --no-deps vos-benchmark
ifeq ($(shell uname -sm),Linux x86_64)
	$(TEST_BIN)/python $(INSTALL) --requirement requirements/ros-wheels.txt
	PATH="$(TEST_BIN):$$PATH" $(TEST_BIN)/python tools/build_test_messages.py
endif
	touch $@
