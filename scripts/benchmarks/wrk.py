"""Load from wrk, which takes its requests in turn from a list and checks every answer."""

import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from scripts.benchmarks.harness import expect
from scripts.benchmarks.processes import CORES, pinned

_SCRIPT = """
local requests, turn, threads = {}, 0, {}
function setup(thread) table.insert(threads, thread) end
function init(args)
  for line in io.lines(args[1]) do
    local path, key, body = line:match("([^\\t]*)\\t([^\\t]*)\\t(.*)")
    requests[#requests + 1] = body == ""
      and wrk.format("GET", path, {Authorization = "Bearer " .. key})
      or wrk.format("POST", path, {}, body)
  end
  run = os.time() .. "-"
  allow, traced, wrong = args[2] == "allow", args[3] == "traced", 0
end
function request()
  turn = turn + 1
  local next = requests[turn % #requests + 1]
  if not traced then return next end
  local line = next:find("\\n", 1, true)
  return next:sub(1, line) .. "X-Request-Id: " .. run .. turn .. next:sub(line - 1)
end
function response(status, headers, body)
  local allowed = status == 200 and body:find("true", 1, true)
  if allow and not allowed or not allow and status ~= 401 and status ~= 403 then
    wrong = wrong + 1
  end
end
function done(summary)
  local lost = summary.errors.connect + summary.errors.read + summary.errors.timeout
  print("result", summary.requests / summary.duration * 1e6, threads[1]:get("wrong") + lost)
end
"""

Request = tuple[str, str, str]
"""A path, a key and a body. One with a body is posted."""


def rate(
    port: int,
    requests: Iterable[Request],
    seconds: int,
    *,
    allow: bool = True,
    traced: bool = False,
    connections: int = 32,
) -> float:
    """With `traced`, each request has a request id, so that no two have the same bytes."""
    with tempfile.TemporaryDirectory() as folder:
        script, listing = Path(folder, "load.lua"), Path(folder, "requests")
        script.write_text(_SCRIPT)
        listing.write_text("".join("\t".join(request) + "\n" for request in requests))
        command = [
            "wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", 10, "-s", script,
            f"http://127.0.0.1:{port}", "--", listing, "allow" if allow else "deny",
            "traced" if traced else "plain",
        ]  # fmt: skip
        output = subprocess.check_output(pinned(CORES[-1], command), text=True)
    per_second, wrong = output.rpartition("result")[2].split()
    expect(wrong == "0", f"{wrong} answers over HTTP")
    return float(per_second)
