"""The exit statuses of the commands."""

from enum import IntEnum


class Exit(IntEnum):
    """Scripts depend on these numbers."""

    SUCCESS = 0
    FAIL = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    INTERNAL_ERROR = 4
    FINDINGS = 5

    @classmethod
    def of(cls, verdict: str | None, *, stop_on_findings: bool = False) -> "Exit":
        """The status of a finished run. A verdict other than pass outranks findings."""
        passed = cls.FINDINGS if stop_on_findings else cls.SUCCESS
        return {"fail": cls.FAIL, "inconclusive": cls.INCONCLUSIVE}.get(str(verdict), passed)
