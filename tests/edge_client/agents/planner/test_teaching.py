"""Names that are learnt from demonstrations, and corrections."""

from itertools import groupby

import pytest

from edge_client.agents.planner.runtime import base_reader
from edge_client.agents.planner.teaching import Teaching
from sim_bridges.data.folder import DataFolder
from tests.edge_client.agents.planner.sites import SITES

UNNAMED = {"names": False, "demonstrations": True}


def outcomes(policy):
    said = [case for each in SITES["open_office"].tests(0).values() for case in each]
    plans = {case: policy.plan(case.instruction, case.start, case.heading) for case in said}
    return {case.instruction: (plan.sure, case.is_met_by(plan)) for case, plan in plans.items()}


@pytest.mark.parametrize("via", [True, False])
@pytest.mark.parametrize(
    ("kind", "share"), [("goals", 0.85), ("routes", 0.9), ("errands", 0.7), ("unclear", 1)]
)
def test_demonstrations_stand_in_for_names(kind, share, via, share_right):
    assert share_right(kind, via=via, **UNNAMED) >= share


@pytest.mark.parametrize(
    ("shown", "said"),
    [
        ("door > lab | Go to the snug.", "desk > lab | Take this to the snug, please."),
        ("door > lab | Off to ward A!", "desk > lab | ward a"),
        ("door > xray | Turn right at the wheelchair and stop in the annex.", "lab > xray | the annex"),
        (
            "door > lab | Mene keittiöön.\ndoor > xray | Mene saunaan.\n"
            "desk > r101 | Aja varastoon.\ndesk > r102 | Aja aulaan.",
            "desk > lab | Aja keittiöön.\nlab > r101 | Mene varastoon.\nlab > ? | Mene kellariin.",
        ),
        (
            "door > lab | Va à la salle de bain.\ndoor > xray | Va à la salle de jeux.",
            "desk > lab | Viens dans la salle de bain.\ndesk > ? | Va au garage.",
        ),
    ],
)
def test_one_demonstration_teaches_a_name(shown, said, policy_for, misses):
    assert misses(policy_for("clinic", shown, names=False, captions=False), said, sure=False) == []


@pytest.mark.parametrize("contents", [{}, UNNAMED])
def test_a_correction_counts_from_anywhere_and_moves_no_other_plan(contents, policy_for, misses):
    shown = """
        lobby > it | Go to the kitchen.
        lobby > anna | Drive to the printer, please.
        lobby > server | Go to the reading nook.
    """
    before, after = policy_for("open_office", **contents), policy_for("open_office", shown, **contents)
    assert misses(after, shown.replace("lobby >", "north/e >")) == []
    assert misses(after, "jon > kitchen | Drive to the kitchen.\njon > server | the reading nook") == []
    assert outcomes(after) == outcomes(before)


def test_two_corrections_move_a_learnt_name(policy_for, misses):
    shown = "lobby > it | Go to the kitchen.\nlobby > it | Take this to the kitchen.\njon > it | The kitchen!"
    assert misses(policy_for("open_office", shown, **UNNAMED), "anna > it | Drive to the kitchen.") == []


def test_corrected_directions_hold_only_where_they_were_given(policy_for, misses):
    policy = policy_for("clinic", "desk > r103 | First door on the left.")
    said = "desk > r103 | First door on the left.\nc2 > pharm | First door on the left."
    assert misses(policy, said, sure=False) == []


def test_no_name_is_learnt_in_a_house_of_r2r(real_data):
    folder = DataFolder(real_data / "r2r")
    episodes = sorted(folder.episodes("train"), key=lambda episode: episode.scan)
    houses = {scan: list(own) for scan, own in groupby(episodes, lambda episode: episode.scan)}
    assert len(houses) == 61
    sites = (folder.read_map(scan).with_episodes(own) for scan, own in houses.items())
    assert [site.name for site in sites if Teaching(site, base_reader()).names.waypoints] == []
