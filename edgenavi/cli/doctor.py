"""The command `edgenavi doctor`."""

import logging
from typing import Annotated

import typer
from typer import Option

from edgenavi.cli.options import CredentialsFile, Json
from edgenavi.cli.output import print_json, print_line, show_logs
from shared.errors import BrokerError, InputError, MissingError

app = typer.Typer()


@app.command(
    epilog="Example: edgenavi doctor --broker mqtts://broker.example:8883 --credentials kitchen-1.toml"
)
def doctor(
    broker: Annotated[
        str | None, Option(metavar="URL", help="Test this broker instead of the installation.")
    ] = None,
    credentials: CredentialsFile = None,
    fleet: Annotated[str | None, Option(metavar="NAME", help="The fleet whose topics to test.")] = None,
    as_json: Json = False,
) -> None:
    """Test the extras, simulators and ONNX Runtime here, or find what is wrong with a broker."""
    from dataclasses import asdict

    from edgenavi.doctor.broker import check_broker
    from edgenavi.doctor.installation import check_extras, check_runtime, check_simulators
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import load_credentials

    if broker is not None:
        show_logs()
        address, account = Address.parse(broker), load_credentials(credentials)
        show_logs(logging.ERROR)  # The findings say what the link would log.
        findings = check_broker(address, account, account.identity(None, fleet)[1])
    elif credentials or fleet:
        raise InputError("--credentials and --fleet need --broker")
    else:
        findings = [*check_extras(), *check_simulators(), check_runtime()]

    # Only the last finding can be a fault. A missing extra or simulator is not one, as few need them all.
    fault = findings[-1].check if not findings[-1].ok else None
    if as_json:
        print_json({"fault": fault, "checks": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            verdict = "ok" if finding.ok else "FAULT" if finding.check == fault else "no"
            print_line(f"{finding.check:<12} {verdict:<6} {finding.detail}")
    if fault:
        raise typer.Exit((BrokerError if broker else MissingError).exit_code)
