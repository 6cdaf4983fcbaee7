"""Finds out whether a broker can carry a name with a dot.

RabbitMQ takes a dot in a topic for a slash, and NATS before 2.10 refuses it. Either way the robot is never
heard. Spelling the dot otherwise would cut off released robots on every other broker, so we test and say so.
"""

from shared.mqtt.connection import Login
from shared.mqtt.echo import echo
from shared.mqtt.events import Disconnected, Received
from shared.mqtt.topics import Topics


def dot_fault(login: Login, name: str) -> Disconnected | None:
    """Only proof counts: a broker that is down, or an ACL without our echo topic, gives None."""
    topics = next(filter(None, map(Topics.of, login.subscriptions)), None)
    if topics is None:
        return None
    echoes = topics.echo(login.credentials.username or name), topics.echo(name)
    dotted = next((topic for topic in echoes if "." in topic), None)
    if dotted is None:
        return None
    match echo(login, dotted):
        case Received(topic) if topic != dotted:
            verb = "splits"
        case Disconnected(fault="acl") if isinstance(echo(login, dotted.replace(".", "-")), Received):
            verb = "refuses"
        case _:
            return None
    return Disconnected(
        f"it {verb} a topic with a dot, such as {dotted}, so no robot or fleet can have one in its name",
        "name",
    )
