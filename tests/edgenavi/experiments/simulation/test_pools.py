import pytest

from edgenavi.experiments.simulation.pools import open_pool
from shared import errors


def fail(kind: str) -> None:
    raise getattr(errors, kind)("it went wrong")


@pytest.mark.parametrize("kind", ["EdgenaviError", "InputError"])
def test_a_jobs_error_keeps_its_type_and_its_message(kind):
    with open_pool(None) as pool, pytest.raises(errors.EdgenaviError, match="it went wrong") as raised:
        pool.start(fail, [kind])[0].result()
    assert raised.type is getattr(errors, kind)
