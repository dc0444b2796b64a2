"""The peers of `GET /v1/check`. Each gives its command, and the request for a key."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from scripts.benchmarks.world import Holder
from scripts.benchmarks.wrk import Request
from tests.support import SECRET


class Gateway(NamedTuple):
    name: str
    program: str
    goal: float
    command: Callable[[Path, int, list[Holder]], list[object]]
    request: Callable[[Holder], Request]


def check(holder: Holder, key: str) -> Request:
    return f"/v1/check?workspace={holder.workspace}&peer={holder.peer}", key, ""


def _names(holders: list[Holder]) -> dict[str, str]:
    return {f"{h.workspace}/{name}": h.uid for h in holders for name in (h.peer, h.first_name)}


def _fastapi(folder: Path, port: int, holders: list[Holder]) -> list[object]:
    return [
        sys.executable, "-m", "uvicorn", "scripts.benchmarks.plain_verifier:app",
        "--port", port, "--no-access-log", "--no-proxy-headers", "--no-server-header",
    ]  # fmt: skip


def _opa(folder: Path, port: int, holders: list[Holder]) -> list[object]:
    (folder / "policy.rego").write_text(f"""
        package check
        default allow := false
        allow if {{
            io.jwt.verify_hs256(input.key, "{SECRET}")
            claims := io.jwt.decode(input.key)[1]
            own := data.names[concat("/", [claims.w, claims.p])]
            own == data.names[concat("/", [input.workspace, input.peer])]
        }}
    """)
    (folder / "names.json").write_text(json.dumps({"names": _names(holders)}))
    cache = f"caching.inter_query_builtin_value_cache.named.io_jwt.max_num_entries={len(holders)}"
    return [
        "opa", "run", "--server", "--addr", f"127.0.0.1:{port}", "--skip-version-check",
        "--log-level", "error", "--optimize-store-for-read-speed", "--set", cache,
        folder / "policy.rego", folder / "names.json",
    ]  # fmt: skip


def _ask_opa(holder: Holder) -> Request:
    body = {"key": holder.name_key, "workspace": holder.workspace, "peer": holder.peer}
    return "/v0/data/check/allow", "", json.dumps(body)


def _haproxy(folder: Path, port: int, holders: list[Holder]) -> list[object]:
    names = folder / "names.map"
    names.write_text("".join(f"{name} {uid}\n" for name, uid in _names(holders).items()))
    (folder / "haproxy.cfg").write_text(
        f"""
        global
            nbthread 1
            maxconn 256
        frontend check
            mode http
            timeout client 30s
            bind 127.0.0.1:{port}
            http-request set-var(txn.key) http_auth_bearer
            http-request deny unless {{ var(txn.key),jwt_verify(HS256,"{SECRET}") 1 }}
            http-request set-var(txn.p) var(txn.key),jwt_payload_query('$.p')
            http-request set-var(txn.own) var(txn.key),jwt_payload_query('$.w'),\
concat(/,txn.p),map({names})
            http-request set-var(txn.peer) urlp(peer)
            http-request set-var(txn.asked) urlp(workspace),concat(/,txn.peer),map({names})
            http-request deny unless {{ var(txn.own),strcmp(txn.asked) eq 0 }}
            http-request return status 200 content-type application/json string true
    """.rstrip()
        + "\n"
    )
    return ["haproxy", "-db", "-f", folder / "haproxy.cfg"]


GATEWAYS = (
    Gateway(
        "a FastAPI route comparing strings", "wrk", 5, _fastapi, lambda h: check(h, h.plain_key)
    ),
    Gateway("OPA with HS256 and a name lookup", "opa", 3, _opa, _ask_opa),
    Gateway(
        "HAProxy with `jwt_verify` and a map",
        "haproxy",
        1,
        _haproxy,
        lambda h: check(h, h.name_key),
    ),
)
