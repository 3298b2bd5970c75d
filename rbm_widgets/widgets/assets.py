"""The front end's source files, which need no build step."""

import base64
import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
#: Inside the package when it is installed, and beside it in a checkout.
ASSET_DIRECTORY = _PACKAGE / "js" if (_PACKAGE / "js").is_dir() else _PACKAGE.parent / "js"


def read_asset(name: str) -> str:
    return (ASSET_DIRECTORY / name).read_text("utf-8")


def read_module(name: str) -> str:
    """An ES module with its imports inlined, since anywidget loads it from a blob URL."""

    def inline_import(match: re.Match[str]) -> str:
        encoded = base64.b64encode(read_module(match[1]).encode()).decode()
        return f'from "data:text/javascript;base64,{encoded}"'

    return re.sub(r'from "\./([\w-]+\.js)"', inline_import, read_asset(name))
