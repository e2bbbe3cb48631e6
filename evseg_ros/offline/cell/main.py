"""Starts the `sim_cell` executable."""

import sys

from evseg_ros.errors import run_program


def main() -> int:
    def start() -> int:
        # The imports are here so that a missing dependency is reported with the interpreter's name.
        from evseg_ros.offline.simulation.scenes.opengl import open_opengl

        open_opengl()
        from evseg_ros.offline.cell.node import spin

        return spin()

    return run_program("sim_cell", start)


if __name__ == "__main__":
    sys.exit(main())
