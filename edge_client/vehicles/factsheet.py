"""What a vehicle's factsheet says that it can do. An empty factsheet stands for a vehicle that has none."""

from edge_client.vehicles.messages import Report, fold


class _Parameter(Report, frozen=True):
    key: str
    is_optional: bool | None = None


class _Action(Report, frozen=True):
    action_type: str
    action_scopes: tuple[str, ...] = ()
    action_parameters: tuple[_Parameter, ...] | None = None


class _Field(Report, frozen=True):
    parameter: str  # such as order.edges.maxSpeed


class _Features(Report, frozen=True):
    optional_parameters: tuple[_Field, ...] | None = None
    agv_actions: tuple[_Action, ...] | None = None


class _Timing(Report, frozen=True):
    min_order_interval: float | None = None  # seconds


class _Limits(Report, frozen=True):
    max_array_lens: dict[str, float | None] = {}  # noqa: RUF012 (msgspec copies it)
    timing: _Timing = _Timing()


class _Physical(Report, frozen=True):
    speed_max: float | None = None  # m/s


class Factsheet(Report, frozen=True):
    protocol_features: _Features = _Features()
    protocol_limits: _Limits = _Limits()
    physical_parameters: _Physical = _Physical()

    @property
    def top_speed(self) -> float | None:
        speed = self.physical_parameters.speed_max
        return speed if speed and speed > 0 else None

    @property
    def order_interval(self) -> float:
        """The seconds that must pass between two orders."""
        return self.protocol_limits.timing.min_order_interval or 0.0

    @property
    def most_edges(self) -> int | None:
        """The most edges that one order may have, or None if there is no limit."""
        limits = {fold(key): int(value or 0) for key, value in self.protocol_limits.max_array_lens.items()}
        found = limits.get("ordernodes", 0) - 1, limits.get("orderedges", 0)
        return min((limit for limit in found if limit > 0), default=None)

    def takes(self, field: str) -> bool:
        """Whether an order may have this optional field.

        An empty list of fields says nothing: InOrbit's connector publishes one, and yet needs `theta`.
        """
        listed = self.protocol_features.optional_parameters
        return not listed or any(fold(each.parameter.rpartition(".")[2]) == fold(field) for each in listed)

    def needed_parameters(self, action_type: str) -> list[str] | None:
        """Returns the parameters that an action at a node must have, or None if the vehicle lacks it."""
        for action in self.protocol_features.agv_actions or ():
            if action.action_type == action_type and "NODE" in (action.action_scopes or ["NODE"]):
                return [each.key for each in action.action_parameters or () if not each.is_optional]
        return None
