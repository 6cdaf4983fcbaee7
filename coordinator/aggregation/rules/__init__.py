"""The aggregation rules. `federation.aggregation` names a module here, whose `aggregate` is a `Rule`."""
