"""Schemathesis against a running service."""

import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance,ignored_auth"


def fuzz(url, token, folder, *flags, examples=25):
    """Fail on a 5xx, an answer that the schema does not allow, or a token that is not checked."""
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis as run; run()"]
    command += ["run", f"{url}/openapi.json", "--header", f"Authorization: Bearer {token}"]
    command += ["--checks", CHECKS, "--max-examples", str(examples), "--seed", "1", "--no-color"]
    command += ["--phases", "examples,coverage,fuzzing", "--generation-database", "none"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60", *flags]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def statuses(replica):
    """Return the status of each request that the replica has logged."""
    return [line["status"] for line in replica.lines() if "status" in line]
