"""Who is calling, and what they may do. Each role includes the ones before it."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    VIEWER = "viewer"
    AUDITOR = "auditor"
    OPERATOR = "operator"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    principal: str
    role: Role

    def has(self, role: Role) -> bool:
        order = list(Role)
        return order.index(self.role) >= order.index(role)

    @property
    def sees_content(self) -> bool:
        return self.has(Role.AUDITOR)
