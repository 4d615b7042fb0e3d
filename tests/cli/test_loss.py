import re
import subprocess
import sys
from pathlib import Path

import pytest

from rovebench.methods.losses import LOSSES

MANUAL = (Path(__file__).parents[2] / "docs" / "losses.md").read_text()
(EXAMPLE,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
RESULT = "return cross_entropy(self.scale * cosines, labels)"
VALUE = RESULT.removeprefix("return ")


@pytest.fixture
def check(cli, tmp_path):
    def run(result):
        (tmp_path / "mine.py").write_text(EXAMPLE.replace(RESULT, f"return {result}"))
        return cli("loss", "check", f"{tmp_path}/mine.py:MyLoss", "--json")

    return run


def test_the_manuals_loss_passes_every_check(check):
    done = check(VALUE)
    assert (done.code, {found["verdict"] for found in done.json["checks"]}) == (0, {"ok"})


@pytest.mark.parametrize("name", [*LOSSES, "pml:SupConLoss"])
@pytest.mark.slow
def test_known_losses_pass(cli, name):
    done = cli("loss", "check", name)
    assert done.code == 0, done.stdout
    assert "MAP@R went from" in done.stdout


@pytest.mark.parametrize(
    ("result", "failing", "message"),
    [
        ("embeddings @ labels", "runs", "(line 17)"),
        ("print(labels) or exit()", "runs", "SystemExit"),
        ("cosines.sum(1)", "finite gradients", "not shape (32,)"),
        (f"{VALUE}.item()", "finite gradients", "not float"),
        (f"{VALUE}.detach()", "finite gradients", "No gradient reaches"),
        ("cosines.log().mean()", "finite gradients", "The loss is nan"),
        ("(0 * cosines).sqrt().mean()", "finite gradients", "sqrt(0)"),
        ("0 * cosines.mean()", "learns", "should gain"),
        ("-cosines.var()", "learns", "should gain"),
    ],
)
def test_a_faulty_loss_fails_with_the_cause(check, result, failing, message):
    done = check(result)
    last = done.json["checks"][-1]
    assert (done.code, done.json["passed"], last["check"]) == (1, False, failing)
    assert message in last["detail"]


def test_randomness_from_elsewhere_is_a_warning(check):
    done = check(f"{VALUE} * (1 + __import__('random').random())")
    warned = [found["check"] for found in done.json["checks"] if found["verdict"] == "warning"]
    assert (done.code, warned) == (0, ["repeatable"])


@pytest.mark.slow
def test_a_loss_that_never_returns_is_given_up_on(tmp_path):
    endless = "while True:\n            cosines.exp()"
    (tmp_path / "mine.py").write_text(EXAMPLE.replace(RESULT, endless))
    program = "import rovebench.methods.losses.check as check; check._SECONDS = 1\n"
    program += "from rovebench.cli.app import main; main()"
    command = [sys.executable, "-c", program, "loss", "check", f"{tmp_path}/mine.py:MyLoss"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout.split()[:2]) == (1, ["failed", "speed"])
