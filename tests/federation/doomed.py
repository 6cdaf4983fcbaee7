"""A coordinator, or a robot with the stand-in learner, in a process that can kill itself at a chosen call.

python -m tests.federation.doomed [before|after:module:function:count] coordinator serve ...
python -m tests.federation.doomed [before|after:module:function:count] robot URL NAME STATE
"""

import itertools
import os
import pkgutil
import signal
import sys
from pathlib import Path


def arm(when, module, function, count):
    owner_name, _, name = function.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owner_name}")
    original, calls = getattr(owner, name), itertools.count(1)

    def trap(*arguments, **options):
        is_due = next(calls) == int(count)
        result = None if is_due and when == "before" else original(*arguments, **options)
        if is_due:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, trap)


def robot(url, name, state):
    from edge_client.federation.join import join
    from shared.errors import EdgenaviError
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import Credentials
    from tests.federation.standin import StandIn

    try:
        join(Address.parse(url), Credentials(), name=name, state=Path(state), learner=StandIn())
    except EdgenaviError as error:
        print(error)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    if sys.argv[1].startswith(("before:", "after:")):
        arm(*sys.argv.pop(1).split(":"))
    if sys.argv[1] == "robot":
        robot(*sys.argv[2:])
    else:
        from edgenavi.cli.main import main

        main()
