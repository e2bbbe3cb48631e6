"""The `evseg` command line.

Read `main.py` first, which collects the commands from the other modules. `run.py` takes a recording
through `evseg_ros/pipeline.py`. Each command imports its large libraries only when it runs, so that
`--help` is quick and a missing library gets a clear error.
"""
