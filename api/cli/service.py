"""Commands that set a ledger up and serve it."""

import typer

from idledger.api.cli import output
from idledger.api.cli.options import Json, examples, open_ledger

app = typer.Typer()


@app.command(
    epilog=examples(
        "idledger init", "IDLEDGER_DATABASE_URL=postgresql://app@localhost/app idledger init"
    )
)
def init(as_json: Json = False) -> None:
    """Create or upgrade the schema, and make a secret if none is set.

    The database is IDLEDGER_DATABASE_URL, or idledger.db here. The secret goes into .env.
    Running it again loses nothing.
    """
    from idledger.api import settings

    with open_ledger(create=True) as ids:
        # A password can also stand in the query.
        database = ids.parts.database.engine.url.set(query={}).render_as_string(hide_password=True)
    secret_written = settings.ensure_secret()
    if as_json:
        output.print_json({"database": database, "secret_written": secret_written})
        return
    output.say(f"The ledger is ready at {database}")
    if secret_written:
        output.say(f"Wrote a new {settings.JWT_SECRET} to {settings.ENV_FILE}.")
        output.say("To accept keys that your service has issued, put its secret there instead.")
