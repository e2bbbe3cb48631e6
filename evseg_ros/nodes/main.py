"""The `grasp_seg` executable."""

import sys

from evseg_ros.errors import run_program


def main() -> int:
    def start() -> int:
        # The import is late, so that a missing dependency is reported with the interpreter's name.
        from evseg_ros.nodes.process import spin

        return spin()

    return run_program("grasp_seg", start)


if __name__ == "__main__":
    sys.exit(main())
