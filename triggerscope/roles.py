"""The two models of a study."""

from typing import Literal

Role = Literal["suspect", "base"]
ROLES: tuple[Role, Role] = ("suspect", "base")
