"""What import-linter cannot see: when a module is imported. `make lint` holds the layers."""

import subprocess
import sys

HEAVY = {"torch", "ray", "mlflow", "numba", "rovebench_ray", "rovebench_service"}


def test_the_commands_import_nothing_heavy_until_one_runs():
    code = "import sys, rovebench.cli.app; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    modules = set(done.stdout.split())
    assert "rovebench.cli.sweeps.run" in modules
    assert not HEAVY & modules
