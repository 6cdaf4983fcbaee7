"""Which extras are installed. It reads package metadata, and imports none of them."""

import re
from collections import defaultdict
from importlib import metadata

from edgenavi.doctor.finding import Finding

_REQUIREMENT = re.compile(r"""([\w.-]+).*extra == ['"]([\w-]+)['"]""")


def check_extras() -> list[Finding]:
    packages = defaultdict(list)
    for requirement in metadata.requires("edgenavi") or ():
        if (match := _REQUIREMENT.match(requirement)) and match[2] != "dev":
            packages[match[2]].append(match[1])
    return [_check_extra(extra, names) for extra, names in packages.items()]


def _check_extra(extra: str, packages: list[str]) -> Finding:
    try:
        return Finding(extra, True, ", ".join(f"{name} {metadata.version(name)}" for name in packages))
    except metadata.PackageNotFoundError as error:
        return Finding(extra, False, f'lacks {error.name}: run `pip install ".[{extra}]"` in the checkout')
