import json
from functools import cache

import pytest

from edgenavi import Policy, runs
from tests.edge_client.agents.planner.office import write_office
from tests.edge_client.agents.planner.sites import SITES
from tests.edge_client.agents.planner.sites.notation import cases


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    """A data folder with names and captions, and no demonstrations. Tests leave it unchanged."""
    return write_office(tmp_path_factory.mktemp("office"))


@pytest.fixture(scope="session")
def office_bundle(office, cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "bundle"
    cli("train", "--data", office, "--out", out)
    return out


@pytest.fixture(scope="session")
def base_bundle():
    """The base model, as on a site's first day."""
    return runs.base_bundle()


@pytest.fixture(scope="session")
def policy_for(base_bundle, tmp_path_factory):
    """`shown` is more demonstrations, in the sites' notation."""

    def make(name, shown="", **contents):
        folder = SITES[name].write(tmp_path_factory.mktemp(name), **contents)
        if shown:
            with (folder / "train.jsonl").open("a") as file:
                file.writelines(json.dumps(SITES[name].demonstration(case)) + "\n" for case in cases(shown))
        return Policy(base_bundle, folder)

    return make


@pytest.fixture(scope="session")
def misses():
    """The sentences that a policy gets wrong, or with `sure`, is not sure of."""

    def find(policy, said, sure=True):
        plans = {
            case: policy.plan(case.instruction, case.start, case.heading)
            for case in (cases(said) if isinstance(said, str) else said)
        }
        return [
            (case.instruction, plan.stops, plan.reason)
            for case, plan in plans.items()
            if not case.is_met_by(plan) or (sure and case.stops and not plan.sure)
        ]

    return find


@pytest.fixture(scope="session")
def share_right(policy_for, misses):
    """The share of one kind of sentence that the four sites get right, on the half that is not held back."""
    cached = cache(policy_for)

    def share(kind, **contents):
        said = {name: site.tests(0)[kind] for name, site in SITES.items()}
        wrong = sum(len(misses(cached(name, **contents), each, sure=False)) for name, each in said.items())
        return 1 - wrong / sum(map(len, said.values()))

    return share
