"""What holds for every command."""

import re
from pathlib import Path

import pytest
import typer

from idledger.api.cli.main import app
from tests.postgres import free_port

DOCS = Path(__file__).parents[3] / "docs"


def leaves(command, path="idledger"):
    if not hasattr(command, "commands"):
        return {path: command}
    return {
        name: leaf
        for word, inner in command.commands.items()
        for name, leaf in leaves(inner, f"{path} {word}").items()
    }


COMMANDS = leaves(typer.main.get_command(app))


def options_of(name):
    parameters = COMMANDS[name].params
    return {o for p in parameters for o in (*p.opts, *p.secondary_opts) if o.startswith("--")}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_in_the_docs(name):
    assert any(name in page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_json_and_has_examples_that_use_its_own_options(shell, name):
    assert "--json" in options_of(name)
    examples = shell(name.removeprefix("idledger"), "--help").stdout.partition("Examples:")[2]
    uses = re.findall(rf"{name}\b([^|&\n]*)", examples)
    assert uses
    assert set(re.findall(r" (--[a-z-]+)", "".join(uses))) <= options_of(name)


@pytest.mark.parametrize("line", ["", "nonsense", "rename acme", "list --limit many", "create"])
def test_a_mistake_of_usage_has_status_2(shell, line):
    assert "Usage: idledger" in shell(line, status=2).output


def test_a_refusal_has_its_code_in_words_and_in_json(cli):
    cli("merge acme --peer bob --into alice")
    result = cli("rename acme --peer bob --to rob", status=1)
    assert result.stderr == "Error: merged: peer 'bob' was merged into 'alice'\n"
    assert result.stdout == ""
    refusal = cli.json("rename acme --peer bob --to rob", status=1)
    assert (refusal["code"], refusal["survivor"]) == ("merged", "alice")


def test_markup_in_an_alias_stays_text(cli):
    alias = "[bold red]{to} :smile: [/]"
    assert f"Added the alias {alias} to" in cli("alias acme --peer bob --name", alias).stdout
    assert alias in cli("list acme").stdout


@pytest.mark.parametrize(
    ("line", "status"),
    [("resolve", 1), ("apply", 1), ("list a", 2), ("list --limit", 2), ("check x", 1)],
)
def test_control_characters_never_reach_the_terminal(cli, line, status):
    printed = cli(line, "a\x1b]0;title\x07\x9b2J\u202e", status=status).output
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:hunter2@127.0.0.1:{port}/app",
        "mysql://app:hunter2@127.0.0.1:{port}/app",
        "hunter2",
    ],
)
def test_a_database_out_of_reach_is_reported_without_its_password(shell, monkeypatch, url):
    monkeypatch.setenv("IDLEDGER_DATABASE_URL", url.format(port=free_port()))
    printed = shell("init", status=1).output
    assert "database" in printed
    assert "hunter2" not in printed
    assert list(Path().iterdir()) == []
