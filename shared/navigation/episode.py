"""An episode: one instruction and the route that it describes."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Episode:
    instr_id: str
    path_id: str  # the same for all instructions of one path
    scan: str
    instruction: str
    path: tuple[str, ...]  # every waypoint from the start to the goal; only the start in a test split
    heading: float  # at the start, in radians
    language: str = ""  # a tag such as "hi-IN", where the data gives one
    stops: tuple[str, ...] = ()  # where the route halts, the goal last; left out, the goal alone
    intent: str = "go"  # or "stop" or "none", either of which means "do not move"
    avoid: tuple[str, ...] = ()  # waypoints that the instruction rules out
    actions: tuple[str, ...] = ()  # "pick", "drop" or "visit" for each stop, where they are known
    past: tuple[tuple[str, ...], ...] = ()  # for each stop, the waypoints to pass before it, where it says

    def __post_init__(self) -> None:
        if len(self.stops) < 2:
            object.__setattr__(self, "stops", self.path[-1:])

    @property
    def implied_stops(self) -> tuple[str, ...]:
        """Its stops, which include wherever it turns straight back if it lists none and nothing to pass."""
        if len(self.stops) > 1 or self.past:
            return self.stops
        path = self.path
        return (*(b for a, b, c in zip(path, path[1:], path[2:], strict=False) if a == c), *self.stops)
