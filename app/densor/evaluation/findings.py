"""How a judgement is put: a grade, why, and what to do."""

from enum import IntEnum
from typing import NamedTuple


class Grade(IntEnum):
    SOUND = 0
    DOUBTFUL = 1
    NOT_TO_BE_USED = 2

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Finding(NamedTuple):
    grade: Grade
    why: str
    advice: str = ""
    figure: str = ""
    """The measurement that it judges, if one alone."""

    def __str__(self) -> str:
        return f"{self.why} {self.advice}".strip()


class Verdict(NamedTuple):
    """On one use of a model. It is as bad as its worst finding, which comes first."""

    use: str
    findings: list[Finding]
    if_sound: str
    """What to do if nothing speaks against it."""

    @property
    def grade(self) -> Grade:
        return self.findings[0].grade

    def lines(self) -> list[str]:
        ending = [self.if_sound] if self.grade == Grade.SOUND else []
        return [f"{self.use}: {self.grade}", *(f"- {finding}" for finding in self.findings), *ending]

    def __str__(self) -> str:
        return "\n".join(self.lines())
