"""Cheap calls for worker processes, which must be able to import them."""

import os
import signal
import time
from importlib.metadata import version
from pathlib import Path

import psutil

PATIENCE = 120  # Seconds after which a test that waits for something gives up.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def announced(folder):
    """The processes that have reached `hold`."""
    return [int(path.name) for path in Path(folder).glob("[0-9]*")]


def hold(folder, answer=None):
    """Announce this process, and answer once the folder has a file named go."""
    Path(folder, str(os.getpid())).touch()
    wait_until(Path(folder, "go").exists)
    return answer


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def blas_threads():
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    return {library["num_threads"] for library in threadpool_info()}


def result(verdict="pass", mean=7.0, height=-622.72, findings=(), numpy=None):
    """The parts of a result.json that a suite reads."""
    checks = [
        {"level": "identity", "name": "prior", "status": "pass", "value": 1e-13, "limit": 1e-9},
        {"level": "posterior", "name": "noise", "status": verdict, "value": 2.0, "limit": 4.0},
        {"level": "sampling", "name": "ess", "status": "pass", "value": 900, "limit": 400},
    ]
    fit = {
        "ml": {"log_marginal_likelihood": height},
        "map": {"parameters": {"noise": 6.5}},
        "posterior": {"noise": {"mean": mean, "sd": 2.0, "mcse": 0.03}},
    }
    versions = {"numpy": numpy or version("numpy")}
    mood = "bad" if verdict == "fail" else "neutral"
    return {
        "title": "A model",
        "answers": {
            "found": {"lead": "So.", "details": ["Beware."], "mood": mood},
            "model": {"lead": "It fits.", "mood": "neutral"},
        },
        "verdict": verdict,
        "headline": f"It is a {verdict}.",
        "reasons": ["For a reason."],
        "scope": "full",
        "checks": checks,
        "findings": [{"name": name, "message": f"There are {name}."} for name in findings],
        "engines": {"closed_form": fit},
        "model": {"priors": {"noise": "HalfNormal(30)"}},
        "provenance": {"seed": 0, "data_hash": "0", "versions": versions},
    }


def pretend_check(study, running):
    """Stand in for a check: the title says how it ends, and its posterior mean is that of y."""
    title = study.title.partition(":")[0]  # A group's label follows.
    if title == "crash":
        die()
    if title == "slow":
        raise TimeoutError
    if title == "bug":
        raise ZeroDivisionError("no rows")
    y = study.data.numbers("y")
    verdict = title if title in ("fail", "inconclusive") else "pass"
    findings = ["outliers"] if title == "odd" else []
    numpy = "1.0" if title == "elsewhere" else None
    files = {"report.html": f"{y.tolist()} {running.seed}".encode()}
    return result(verdict, y.mean(), findings=findings, numpy=numpy), files
