import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run(*options):
    command = [sys.executable, "-m", "examples.shopping", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_agent_resumes_verifies_its_cart_and_is_warned_on_its_second_trip():
    first, killed, resumed, second, total = run().strip().split("\n\n")
    assert "Refused" in first and "Warned" not in first
    assert "view_cart() began, outcome unknown" in killed
    assert "charges 39.90, and step 2 read 39.90" in resumed and "add_to_cart" not in resumed
    assert "Warned" in second and "Refused" not in second
    assert total == "The shop took 2 orders and refused 1 call."


def test_a_price_that_rose_while_the_agent_was_down_stops_the_checkout():
    output = run("--raise-price")
    assert "charges 44.90, and step 2 read 39.90" in output
    assert "took 0 orders" in output
