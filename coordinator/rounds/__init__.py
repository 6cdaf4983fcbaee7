"""The logic of rounds. It logs, but touches no network, disk or clock: events come in, actions go out."""
