"""Video object grounding with semantic roles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vog.ground.grounder import VideoGrounder
    from vog.ground.result import Result
    from vog.index.search import Index

__all__ = ["Index", "Result", "VideoGrounder"]
_HOMES = {"Index": "vog.index.search", "Result": "vog.ground.result", "VideoGrounder": "vog.ground.grounder"}


def __getattr__(name: str) -> Any:
    """They bring torch with them, so they are imported on first use."""
    if name not in _HOMES:
        raise AttributeError(f"module 'vog' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
