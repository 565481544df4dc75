"""Your mail, for an AI assistant, over MCP.

The names in `__all__` are the Python API. Every module in this package is private.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from postroom.api import Session, ToolInfo
    from postroom.model.errors import PostroomError
    from postroom.version import __version__

__all__ = ["PostroomError", "Session", "ToolInfo", "__version__"]

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        # On first use, since every command and worker process imports this file.
        if name not in __all__:
            raise AttributeError(f"module 'postroom' has no attribute {name!r}")
        from importlib import import_module

        home = {"PostroomError": "model.errors", "__version__": "version"}.get(name, "api")
        return getattr(import_module(f"postroom.{home}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
