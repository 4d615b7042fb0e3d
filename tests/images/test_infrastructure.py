"""The Compose file, the build script and the workflow, as far as no container engine is needed."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMPOSE = ROOT / "infra/compose"


def run(*command, **variables):
    return subprocess.run(
        command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True
    )


@pytest.fixture
def secrets(program, tmp_path):
    program("openssl")
    assert run(COMPOSE / "secrets.sh", tmp_path / "env").returncode == 0
    return tmp_path / "env"


@pytest.fixture
def compose(program, tmp_path):
    def config(env_file, *more, **variables):
        flags = [f"--file={COMPOSE / name}" for name in ("compose.yaml", *more)]
        flags += [f"--env-file={env_file}", "config", "--format=json"]
        no_engine = {"HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}
        return run(program("docker-compose"), *flags, **no_engine, **variables)

    return config


def test_secrets_are_private_and_made_once(secrets):
    before = secrets.read_text()
    assert run(COMPOSE / "secrets.sh", secrets).returncode == 0
    assert secrets.read_text() == before
    assert secrets.stat().st_mode & 0o077 == 0
    assert len(set(re.findall("[0-9a-f]{48}", before))) == 7


def test_the_stack_has_no_default_passwords(compose):
    assert "run secrets.sh first" in compose(os.devnull).stderr


def test_the_stack_listens_on_loopback_with_the_secrets_that_its_users_get(compose, secrets):
    done = compose(secrets, AWS_SECRET_ACCESS_KEY="of the user's own account")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}
    shell = dict(re.findall(r"export (\w+)=(.*)", secrets.read_text()))
    assert set(re.findall(r"127.0.0.1:(\d+)", str(shell))) == {p["published"] for p in published}
    for service, inside, outside in [
        ("s3", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY"),
        ("ray", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN"),
        ("leaderboard", "ROVEBENCH_OPERATOR_TOKEN", "ROVEBENCH_TOKEN"),
        ("mlflow", "MLFLOW_AUTH_ADMIN_PASSWORD", "MLFLOW_TRACKING_PASSWORD"),
    ]:
        assert services[service]["environment"][inside] == shell[outside]


def test_mlflow_has_a_database_of_its_own_that_is_made_first(compose, secrets):
    services = json.loads(compose(secrets).stdout)["services"]

    def database(service, variable="ROVEBENCH_DATABASE_URL"):
        return services[service]["environment"][variable].rsplit("/", 1)[1]

    own = database("mlflow", "MLFLOW_BACKEND_STORE_URI")
    assert database("provision") == own != database("leaderboard")


def test_the_stack_uses_the_images_that_the_script_builds_from_real_targets(compose, secrets):
    built = run(ROOT / "infra/build.sh", "--build-arg", "A=b", BUILDER="echo")
    used = {
        service["image"]
        for more in ([], ["gpu.yaml"])
        for service in json.loads(compose(secrets, *more).stdout)["services"].values()
    }
    assert set(built.stdout.split()) == {image for image in used if "rovebench" in image}
    builds = re.findall(r"--file (\S+) --target (\S+) .* --build-arg A=b \.", built.stderr)
    assert len(builds) == 6
    for file, target in builds:
        assert re.search(f"^FROM .* AS {target}$", (ROOT / file).read_text(), re.M)


def test_the_workflow_is_valid(program):
    done = run(program("actionlint"), *ROOT.glob(".github/workflows/*.yaml"))
    assert done.returncode == 0, done.stdout
