"""Check many models or groups, on this machine or a cluster, and carry on after a stop.

Every worker process imports this package, so it loads nothing heavy. A suite is listed by
`members.plan` and run by `running.run_suite`.
"""

from gpbayes.suites.workers import executor

__all__ = ["executor"]
