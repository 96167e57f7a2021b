"""Check many models or groups, on this machine or a cluster, and carry on after a stop."""

from gpbayes.suites.workers import executor

__all__ = ["executor"]
