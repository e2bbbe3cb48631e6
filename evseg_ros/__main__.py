"""Runs the `evseg` command for `python -m evseg_ros`."""

import sys

from evseg_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
