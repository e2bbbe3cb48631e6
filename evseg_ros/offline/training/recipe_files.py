"""Reads a run's options from a YAML recipe file."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from evseg_ros.errors import EvsegError
from evseg_ros.resources import shipped_file
from evseg_ros.settings_file import line_of, read_yaml

RECIPES = "finetune", "finetune_tracker", "bimodal_segnet_paper", "egmm_paper"


class Options(BaseModel, extra="forbid", allow_inf_nan=False):
    """A recipe file's options. `epochs` replaces `steps`, and `init` is a path or `shipped`."""

    mode: Literal["segnet", "egmm"] = "segnet"
    preset: Literal["realtime", "large", "paper"] = "realtime"
    init: str | None = None
    steps: int = Field(default=12_000, ge=1)
    epochs: int | None = Field(default=None, ge=1)
    batch_size: int | None = Field(default=None, ge=1)
    learning_rate: float = Field(default=3e-3, gt=0, lt=1)
    optimiser: Literal["muon", "adamw"] = "muon"
    weight_decay: float = Field(default=0.03, ge=0, lt=1)


def read_options(recipe: str) -> Options:
    """Reads the recipe that has this name in `RECIPES`, or else the file at this path."""
    path = shipped_file(f"config/recipes/{recipe}.yaml") if recipe in RECIPES else Path(recipe)
    if not path.is_file():
        raise EvsegError(f"{recipe} is no file, and none of {', '.join(RECIPES)}")
    try:
        return Options.model_validate(read_yaml(path) or {})
    except ValidationError as error:
        problem = error.errors()[0]
        name = "".join(f"{key}: " for key in problem["loc"][:1])
        raise EvsegError(f"{line_of(path, problem['loc'])}: {name}{problem['msg']}") from error
