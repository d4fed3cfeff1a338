"""Where the app keeps things, and where it finds its own resources."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent


def home() -> Path:
    """The folder of everything the app stores. It may not exist yet."""
    if override := os.environ.get("OUTRIDER_HOME"):
        return Path(override).expanduser().absolute()
    return usual_home()


def usual_home() -> Path:
    return platformdirs.user_data_path("outrider", appauthor=False)


def models_folder() -> Path:
    return home() / "models"


def cache_folder() -> Path:
    """For what can be worked out again, and so may be deleted."""
    return home() / "cache"


def resource(name: str) -> Path:
    # A wheel carries the resources inside the package; a checkout keeps them at its top level.
    packaged = _PACKAGE / "resources"
    return (packaged if packaged.is_dir() else _PACKAGE.parents[1] / "resources") / name
