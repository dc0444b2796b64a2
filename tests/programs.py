"""The `idledger` command and the scripts, as real processes."""

import re
import subprocess
import sys
from pathlib import Path

from tests.servers import listening, wait_until

ROOT = Path(__file__).parents[1]
IDLEDGER = Path(sys.executable).with_name("idledger")
PATIENCE = 600


def run(*command, status=0, **options):
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def printed(server, pattern):
    """The first group of a pattern, once the server has printed it."""
    return wait_until(lambda: re.search(pattern, server.output()), pattern)[1]


def started(*command, port, **options):
    return listening([*map(str, command), "--port", str(port)], port, **options)


def do_the_main_job(idledger, **options):
    """A key outlives two renames and a merge, and opens nothing else."""

    def command(line, **more):
        return run(*idledger, *line.split(), **more, **options).stdout

    command("init")
    sheet = "op,workspace,peer\ncreate,acme\ncreate,acme,alice\ncreate,acme,ana\ncreate,acme,bob\n"
    command("apply -", input=sheet)
    key = command("mint acme --peer alice --version 1")
    command("rename acme --to corp")
    command("rename corp --peer alice --to alicia")
    command("merge corp --peer alicia --into ana")
    assert command("check - corp --peer ana", input=key).startswith("allowed")
    assert command("check - corp --peer bob", input=key, status=1).startswith("denied")
    return key.strip()
