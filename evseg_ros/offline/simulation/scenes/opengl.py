"""Opens the process's one OpenGL context."""

from functools import cache

from evseg_ros.errors import EvsegError

# MuJoCo draws into a buffer of its own, so this size does not matter.
_SURFACE_PX = 64


@cache
def open_opengl() -> object:
    """Opens the context, or says that OpenGL is missing.

    Call this before importing MuJoCo elsewhere, because without OpenGL even the import can fail.
    """
    try:
        import mujoco

        context = mujoco.GLContext(_SURFACE_PX, _SURFACE_PX)
        context.make_current()
    except ModuleNotFoundError:
        raise
    except Exception as error:  # Each OpenGL back end fails in its own way.
        raise EvsegError(f"rendering needs OpenGL; see docs/training.md ({error})") from error
    return context
