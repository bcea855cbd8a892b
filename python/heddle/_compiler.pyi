# python/extension/ has these functions. The package heddle.dsl gives each its types.
from collections.abc import Callable
from typing import Any

hooks: dict[str, Any]

def __getattr__(name: str) -> Callable[..., Any]: ...
