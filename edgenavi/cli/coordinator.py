"""`edgenavi coordinator init|serve|status|metrics|pause|resume|stop|extend|rollback`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.access import AllowAnonymous, TlsCert, TlsKey
from edgenavi.cli.options import CredentialsFile, Fleet, Json, TensorBoard
from edgenavi.cli.output import show_logs
from edgenavi.cli.settings_options import SettingsFlags, with_settings_flags
from edgenavi.cli.signals import stop_on_signals
from edgenavi.cli.status_view import print_status, watch_status

app = typer.Typer()

Run = Annotated[Path, Argument(metavar="RUN", help="The run's folder.")]


@app.command(epilog="Example: edgenavi coordinator init run --rounds 50 --min-clients 3")
@with_settings_flags
def init(
    run: Run,
    flags: SettingsFlags,
    source: Annotated[
        Path | None, Option("--from", metavar="WEIGHTS", help="Start from a safetensors file or another run.")
    ] = None,
    keyholder: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Sum securely, with this key holder's public file; may be repeated."),
    ] = None,
    continuous: Annotated[
        bool,
        Option("--continuous", help="Have no last round: train whenever a robot has new data."),
    ] = False,
    json: Json = False,
) -> None:
    """Create a run: its settings and its first model."""
    from coordinator.secure.settings import with_keyholders
    from edgenavi.runs import start_run
    from shared.privacy.keyholder_file import read_keyholder_file

    show_logs()
    keyholders = [read_keyholder_file(file, of_a_robot=False) for file in keyholder or []]
    settings = flags.settings(defaults={"federation.continuous": continuous})
    start_run(run, with_keyholders(settings, keyholders), source)
    print_status(run, json, brief=True)


@app.command(epilog="Example: edgenavi coordinator serve run --listen 127.0.0.1:1883")
def serve(
    run: Run,
    broker: Annotated[
        str | None, Option(metavar="URL", help="Use this broker, not the embedded one.")
    ] = None,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Where the embedded broker listens (default: 127.0.0.1:1883)."),
    ] = None,
    fleet: Fleet = None,
    credentials: CredentialsFile = None,
    allow_anonymous: AllowAnonymous = False,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    stay: Annotated[
        bool, Option("--stay", help="Keep serving when the run is done, for latecomers and for `extend`.")
    ] = False,
    tensorboard: TensorBoard = None,
    json: Json = False,
) -> None:
    """Run the rounds, from where the run stands, until the robots present have the final model."""
    stop = stop_on_signals()
    from coordinator.access.serving import open_broker
    from coordinator.run import read_settings
    from coordinator.serve import serve as serve_run
    from edge_client.learning.allocator import keep_freed_memory
    from edgenavi.experiments.reporting.events import live_events

    keep_freed_memory()
    show_logs()
    read_settings(run)  # No broker is started for a folder that is not a run.
    opening = open_broker(
        run,
        url=broker,
        listen=listen,
        credentials_file=credentials,
        fleet=fleet,
        allow_anonymous=allow_anonymous,
        tls_cert=tls_cert,
        tls_key=tls_key,
    )
    with live_events(tensorboard) as events, opening as (address, account, fleet):
        on_round = (lambda record, _: events.add_round(record)) if tensorboard else None
        serve_run(run, address, account, fleet=fleet, stop=stop, on_round=on_round, stay=stay)
    print_status(run, json, brief=True)


@app.command(epilog="Example: edgenavi coordinator status run --watch")
def status(
    run: Run,
    watch: Annotated[bool, Option("--watch", help="Keep showing it until the run is done.")] = False,
    json: Json = False,
) -> None:
    """Show rounds, bytes and each robot, with the reason when one is not contributing."""
    if watch:
        watch_status(run, json, stop_on_signals())
    else:
        print_status(run, json)


@app.command(epilog="Example: edgenavi coordinator metrics run --listen 9464")
def metrics(
    run: Run,
    listen: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="Serve them at /metrics (default host: 127.0.0.1)."),
    ] = None,
) -> None:
    """Print the run's metrics for Prometheus, or serve them, whether or not the run is being served."""
    from coordinator.metrics import format_metrics, serve_metrics

    show_logs()
    if listen is None:
        typer.echo(format_metrics(run), nl=False)
        return
    stop = stop_on_signals()
    with serve_metrics(run, listen):
        stop.wait()


@app.command(epilog="Example: edgenavi coordinator pause run")
def pause(run: Run, json: Json = False) -> None:
    """Keep the model as it is: no round opens or closes until `resume`."""
    from coordinator.run import pause_run

    pause_run(run)
    print_status(run, json, brief=True)


@app.command(epilog="Example: edgenavi coordinator resume run")
def resume(run: Run, json: Json = False) -> None:
    """Go on after a pause."""
    from coordinator.run import resume_run

    resume_run(run)
    print_status(run, json, brief=True)


@app.command(epilog="Example: edgenavi coordinator stop run")
def stop(run: Run, json: Json = False) -> None:
    """End the run now, with the current model as the final one."""
    from coordinator.run import stop_run

    stop_run(run)
    print_status(run, json, brief=True)


@app.command(epilog="Example: edgenavi coordinator extend run --rounds 20")
def extend(
    run: Run, rounds: Annotated[int, Option(metavar="N", help="How many rounds to add.")], json: Json = False
) -> None:
    """Add rounds to a run, even to one that is done."""
    from coordinator.run import extend_run

    extend_run(run, rounds)
    print_status(run, json, brief=True)


@app.command(epilog="Example: edgenavi coordinator rollback run --to 40")
def rollback(
    run: Run,
    to: Annotated[int, Option(metavar="ROUND", help="One of the checkpoints that `status` lists.")],
    json: Json = False,
) -> None:
    """Bring back the model of an earlier round, and drop the updates that are under way."""
    from coordinator.run import roll_back_run

    roll_back_run(run, to)
    print_status(run, json, brief=True)
