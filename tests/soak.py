"""How long the random and the fault tests run. `scripts/soak` turns them up."""

import os

SEED = int(os.environ.get("IDLEDGER_TEST_SEED", "1"))


def scaled(count):
    return count * int(os.environ.get("IDLEDGER_TEST_SCALE", "1"))
