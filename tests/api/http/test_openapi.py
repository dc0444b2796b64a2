import re
import subprocess
import sys

import pytest

from tests.api.http.calls import admin_client, world
from tests.servers import serving

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
# Mostly names that exist, or nearly every answer would be a 404. Long polls would only be slow.
CONFIG = """
[dictionaries]
workspaces = { values = ["acme"] }
peers = { values = ["alice", "bob"] }
sessions = { values = ["s1"] }

[parameters]
workspace = { dictionary = "workspaces", probability = 0.8 }
peer = { dictionary = "peers", probability = 0.8 }
session = { dictionary = "sessions", probability = 0.8 }
wait = 0
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with world(f"sqlite:///{tmp_path_factory.mktemp('ids')}/l.db") as ids, admin_client(ids) as api:
        yield api


def test_operations_have_plain_ids_and_typed_answers(api):
    document = api.get("/openapi.json").json()
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    names = [operation["operationId"] for operation in operations]
    assert len(names) == len(set(names))
    assert {"check", "forward_auth", "rename_peer", "list_sessions", "mint_key"} <= set(names)
    assert all(re.fullmatch("[a-z]+(_[a-z]+){0,2}", name) for name in names)
    for operation in operations:
        for status, answer in operation["responses"].items():
            if status >= "400":
                ((media_type, content),) = answer["content"].items()
                assert media_type == "application/problem+json"
                assert content["schema"]["$ref"].endswith("/Problem")
            elif status != "204":
                assert all(content["schema"] for content in answer["content"].values())


def test_the_docs_page_needs_nothing_from_elsewhere(api):
    page = api.get("/")
    addresses = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page.text)
    assert page.url.path == "/docs"
    assert len(addresses) == 4
    for address in addresses:
        assert "//" not in address
        assert api.get(f"/{address}").status_code == 200


def test_schemathesis_finds_no_500_and_no_undocumented_answer(postgres_url, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with world(postgres_url) as ids, serving(postgres_url) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["--checks", CHECKS, "--header", f"Authorization: Bearer {ids.mint(admin=True)}"]
        command += ["--seed", "1", "--max-examples", "10", "--suppress-health-check", "all"]
        command += ["--phases", "examples,fuzzing", "--request-timeout", "120"]
        # Deleting comes last, so that the other routes still have something to act on.
        for selection in ("--exclude-method", "--include-method"):
            run = subprocess.run([*command, selection, "DELETE"], capture_output=True, text=True)
            assert run.returncode == 0, run.stdout + run.stderr
        assert "Traceback" not in server.output()
        assert len(ids.events(after=8)) > 0
