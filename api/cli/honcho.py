"""Commands that run Honcho with the ledger attached."""

from typing import Annotated

import typer

from idledger.api.cli.options import Json, examples

app = typer.Typer(help="Run an unmodified Honcho with renames and merges.", no_args_is_help=True)


@app.command(
    epilog=examples("idledger honcho serve", "idledger honcho serve --host 0.0.0.0 --console /ids")
)
def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="The port.")] = 8000,
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="How many processes.")] = 1,
    console: Annotated[
        str | None, typer.Option(metavar="PATH", help="Also serve the console under this path.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run Honcho's server behind the middleware.

    Run it in Honcho's folder. It takes Honcho's own settings.
    """
    from idledger.api.honcho import launch

    launch.serve(host=host, port=port, workers=workers, console=console)


@app.command(epilog=examples("idledger honcho worker"))
def worker(as_json: Json = False) -> None:
    """Run Honcho's background worker, the deriver.

    Run it in Honcho's folder. It takes Honcho's own settings.
    """
    from idledger.api.honcho import launch

    launch.work()
