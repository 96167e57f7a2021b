"""Rerun the benchmarks, one after another, and keep what each prints.

    python benchmarks/all.py [--list] [NAME...]

The output goes to the terminal and to reports/benchmarks/NAME.md. Run nothing else meanwhile. The
peers are in the dependency group "benchmark". Everything together takes about four hours.
"""

import argparse
import subprocess
import sys

from whole import ROOT

# Each benchmark's arguments to Python, and roughly its minutes on two cores.
BENCHMARKS = {
    "mcycle": ("benchmarks/full_bayes.py mcycle", 2),
    "co2": ("benchmarks/full_bayes.py co2", 16),
    "checks": ("benchmarks/checks.py", 15),
    "check_100000": ("benchmarks/checks.py 100000", 2),
    "finding_times": ("benchmarks/checks.py --findings mcycle co2", 1),
    "interfaces": ("benchmarks/interfaces.py", 8),
    "features": ("benchmarks/features.py --limit 300", 15),
    "public_tables": ("benchmarks/public_tables.py", 5),
    "peers": ("benchmarks/peers.py", 4),
    "solvers": ("benchmarks/solvers.py", 1),
    "rival_solvers": ("benchmarks/rival_solvers.py", 1),
    "scaling": ("benchmarks/scaling.py", 2),
    "long_series": ("benchmarks/long_series.py", 3),
    "million": ("benchmarks/scaling.py million", 2),
    "untidy": ("benchmarks/untidy.py", 60),
    "million_points": ("benchmarks/spatial.py million", 6),
    "hsgp": ("benchmarks/pymc_large.py hsgp", 2),
    "prediction": ("benchmarks/pymc_large.py prediction", 2),
    "workers": ("benchmarks/workers.py --groups 4 --repeats 1", 3),
    "many_series": ("benchmarks/many_series.py", 2),
    "counts": ("benchmarks/counts.py --method map", 5),
    "counts_speed": ("benchmarks/counts_speed.py", 7),
    "counts_large": ("benchmarks/counts_large.py", 6),
    "approximations": ("benchmarks/approximations.py", 2),
    "rates": ("benchmarks/rates.py", 1),
    "coverage": ("benchmarks/effects.py coverage", 2),
    "covariates": ("benchmarks/effects.py cost", 1),
    "seatbelts": ("benchmarks/effects.py seatbelts", 15),
    "findings": ("benchmarks/findings.py", 10),
    "forecasts": ("benchmarks/forecasts.py", 15),
    "tourism": ("benchmarks/forecasts.py --collection Tourism-held-out --bayes 0 --arima 0", 4),
    "priors": ("benchmarks/priors.py", 1),
    "reliability": ("-m benchmarks.reliability --jobs 2", 25),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, metavar="NAME")
    parser.add_argument("--list", action="store_true", help="only say what would run")
    options = parser.parse_args()
    folder, failed = ROOT / "reports" / "benchmarks", []
    for name in options.names or BENCHMARKS:
        arguments, minutes = BENCHMARKS[name]
        print(f"## {name}: python {arguments} (about {minutes} min)", flush=True)
        if options.list:
            continue
        command = [sys.executable, *arguments.split()]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
        print(done.stdout, flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.md").write_text(done.stdout)
        failed += [name] * bool(done.returncode)
    if failed:
        print(f"Failed, or missed a target: {', '.join(failed)}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
