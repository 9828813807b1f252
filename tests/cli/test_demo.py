import os
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_the_demo_runs_and_leaves_the_users_state_alone(start):
    demo = start(sys.executable, DEMO, text=True)
    output, complaints = demo.communicate()
    assert (demo.returncode, complaints) == (0, "")
    assert all(words in output for words in ("burette", "stole canary-", "got nothing", "edited"))
    assert not os.path.exists(os.environ["FUMEHOOD_HOME"])
