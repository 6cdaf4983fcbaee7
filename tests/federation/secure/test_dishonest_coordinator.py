"""A mock coordinator that holds all that is sent and asks what it likes, of real robots and key holders."""

import json
import secrets
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from coordinator.aggregation.aggregator import unmasked_sum
from coordinator.keyholder.folder import KeyHolderFolder, SumHistory, create_keyholder
from coordinator.keyholder.serve import Service
from coordinator.secure.settings import with_keyholders
from edge_client.federation.join import Service as RobotService
from edge_client.federation.machine import Participant
from edge_client.federation.store import ClientStore
from edge_client.federation.turns import take_turn
from edge_client.federation.upload import clipped_integers, mask, shared_delta
from edge_client.turn import UnfitError
from shared.errors import StorageError
from shared.privacy.accounting import epsilon_after, rho_of_turn
from shared.privacy.requests import Request, parse_response
from shared.privacy.terms import Protection, terms_of
from shared.protocol.codec import encode
from shared.protocol.messages import Invite, Report, encode_message, join_frame, parse_from_client
from shared.protocol.transfer import describe
from shared.settings.choices import changed
from tests.federation.secure.fleet import SHAPES, WEIGHTS, admit, secure_settings
from tests.federation.standin import StandIn, run_settings

RUN = "0123456789abcdef"
MODEL = encode(WEIGHTS, 32)


class Mock:
    def __init__(self, folder, **privacy):
        self.folder, settings = folder, secure_settings(privacy)
        self.keyholder = create_keyholder(folder / "holder", Protection.of(settings))
        self.settings = with_keyholders(settings, [self.keyholder.public])
        for name in "abcde":
            admit(folder / name, name, [self.keyholder])

    def invite(self, model=MODEL, **changes):
        fields = {"run": RUN, "round": 1, "ticket": 0, "settings": self.settings, "included": 0} | changes
        return Invite(model=describe(model), **fields)

    def terms(self, **changes):
        invite = self.invite(**changes)
        return terms_of(invite.settings, invite.run, invite.round, invite.model.sha256, SHAPES)

    def turn(self, name, model=MODEL, **changes):
        store = ClientStore(self.folder / name)
        stored = take_turn(store, StandIn(), name, frozenset(), self.invite(model, **changes), model).stored
        store.commit(stored)
        return stored

    def seals(self, names, **changes):
        return [self.turn(name, **changes).record.seals[0] for name in names]

    def ask(self, seals, terms=None, is_trial=False):
        """Puts a request to the key holder, which is started anew for each."""
        keyholder = KeyHolderFolder(self.keyholder.path)
        service = Service(keyholder, SumHistory(keyholder.path), clock=float, publish=print)
        request = Request(terms=terms or self.terms(), seals=tuple(seals), is_trial=is_trial)
        return service.respond(join_frame(request))

    def objection(self, *request):
        """Returns the key holder's objection, which must come with no mask at all."""
        response, masks = parse_response(self.ask(*request))
        assert not masks
        return response.refusal or response.rejected

    def show(self, name, **changes):
        """Returns what the robot says to an invitation."""
        said = []
        participant, store = Participant(0), ClientStore(self.folder / name)
        robot = RobotService(
            store, frozenset(), participant, clock=float, publish=said.append, start_turn=print
        )
        robot.receive(encode_message(self.invite(**changes)))
        return list(map(parse_from_client, said))


@pytest.fixture
def mock(tmp_path):
    return Mock(tmp_path)


def test_the_unmasked_sum_is_the_plain_sum_of_the_same_integers_whoever_is_absent(mock):
    for number, present in enumerate(["abcde", "abc", "bde", "acde"], 1):
        turns, terms = [mock.turn(name, round=number) for name in present], mock.terms(round=number)
        response = mock.ask([each.record.seals[0] for each in turns], terms)
        total, senders = unmasked_sum([each.payload for each in turns], [response], terms)
        deltas = [shared_delta(each.private, WEIGHTS, ()) for each in turns]
        plain = sum(clipped_integers(d, SHAPES, mock.settings, terms).astype(np.int64) for d in deltas)
        for layer, place in terms.slices().items():
            count = sum(layer.name in each.record.layers for each in turns)
            assert senders.get(layer.name) == (count if count >= 3 else None)
            assert plain[place].any() or not count
            assert np.array_equal(total[place], plain[place] * (count >= 3))


def test_a_second_sum_over_other_robots_is_refused(mock):
    seals = mock.seals("abcd")
    mock.ask(seals[:3], is_trial=True)
    assert parse_response(mock.ask(seals))[1]
    assert "has had its sum" in mock.objection(seals[:3])
    assert "has had its sum" in mock.objection(mock.seals("abc"))  # nor over fresh uploads
    assert parse_response(mock.ask(mock.seals("abc", round=2), mock.terms(round=2)))[1]
    assert "has had its sum" in mock.objection(seals[:3])


def test_a_trial_gives_no_masks_and_a_repeat_gives_no_fresh_noise(tmp_path):
    mock = Mock(tmp_path, noise=1)
    seals = mock.seals("abc")
    assert not parse_response(mock.ask(seals, is_trial=True))[1]
    assert mock.ask(seals) == mock.ask(seals)
    assert "has had its sum" in mock.objection(seals[::-1])


def test_a_key_holder_restored_from_a_backup_gives_no_sum(mock, tmp_path):
    shutil.copytree(mock.keyholder.path, tmp_path / "backup")
    seals = mock.seals("abcd")
    mock.ask(seals)
    shutil.copytree(tmp_path / "backup", mock.keyholder.path, dirs_exist_ok=True)
    with pytest.raises(StorageError, match="restored from a backup"):
        mock.ask(seals[:3])


def test_a_key_holder_that_was_moved_remembers_its_sums(mock, tmp_path):
    mock.ask(mock.seals("abc"))
    moved = shutil.copytree(mock.keyholder.path, tmp_path / "moved")
    SumHistory(moved, was_moved=True)
    assert SumHistory(moved).is_spent(mock.terms())


def test_made_up_robots_do_not_count(mock):
    zeros, (victim, other) = np.zeros(mock.terms().size, np.int16), mock.seals("ab")
    made_up = [
        mask(zeros, ["critic"], mock.terms(), [replace(mock.keyholder.public, signing_key=key)])[1][0]
        for key in (secrets.token_bytes(32), secrets.token_bytes(32))
    ]
    assert mock.objection([victim, *made_up]) == {1: "it is not admitted", 2: "it is not admitted"}
    assert mock.objection([victim, other, replace(made_up[0], robot=mock.seals("c")[0].robot)]).keys() == {2}
    assert mock.objection([victim, other]) == "2 robots are too few"


def test_a_replayed_seed_does_not_count(mock):
    old = mock.seals("abc")
    assert mock.objection([old[0]] * 3).keys() == {1, 2}
    assert mock.objection([*mock.seals("aa"), old[0]]).keys() == {1, 2}
    assert mock.objection([*mock.seals("d", round=2), *old[:2]], mock.terms(round=2)).keys() == {1, 2}
    assert mock.objection(old, mock.terms(run="f" * 16)).keys() == {0, 1, 2}


def test_robots_that_got_different_models_or_settings_are_not_summed(mock):
    frozen = changed(mock.settings, {"training.rate": 0})
    for change in ({"model": encode(WEIGHTS, 8)}, {"settings": frozen}):
        seals = [*mock.seals("a"), *mock.seals("bc", **change)]
        assert mock.objection(seals).keys() == {1, 2}
        assert mock.objection(seals, mock.terms(**change)).keys() == {0}


def test_the_key_holder_cannot_be_told_of_less_noise_than_the_robots_were(tmp_path):
    mock = Mock(tmp_path, noise=1)
    quiet = replace(mock.terms(), layers=tuple(replace(each, sigma=0.0) for each in mock.terms().layers))
    assert mock.objection(mock.seals("abc"), quiet).keys() == {0, 1, 2}


@pytest.mark.parametrize(("key", "value"), [("min_senders", 3), ("word_noise", 0.5), ("noise", 0)])
def test_both_robot_and_key_holder_keep_to_the_floor_whatever_the_settings_say(tmp_path, key, value):
    mock = Mock(tmp_path, min_senders=4, word_noise=1, noise=1)
    weak = changed(mock.settings, {f"privacy.{key}": value})
    with pytest.raises(UnfitError, match=f"privacy.{key} is"):
        mock.show("a", settings=weak)
    assert f"privacy.{key} is" in mock.objection(mock.seals("abcd", settings=weak), mock.terms(settings=weak))


def test_a_trace_of_noise_does_not_bring_out_a_layer_that_one_robot_alone_shares(mock):
    faint = changed(mock.settings, {"privacy.noise": 1e-9})
    terms, zeros = mock.terms(settings=faint), np.zeros(mock.terms().size, np.int16)
    seals = [
        mask(zeros, layers, terms, ClientStore(mock.folder / name).safeguards.admissions_for(faint))[1][0]
        for name, layers in zip("abc", (["critic", "projection"], ["critic"], ["critic"]), strict=True)
    ]
    assert parse_response(mock.ask(seals, terms))[0].senders == {"critic": 3}


def test_a_robot_sends_nothing_unmasked_nor_under_a_key_of_the_coordinators(mock):
    with pytest.raises(UnfitError, match="wants unmasked updates"):
        mock.show("a", settings=run_settings())
    with pytest.raises(UnfitError, match="leaves out"):
        mock.show("a", settings=changed(mock.settings, {"privacy.keyholders": ["1" * 64]}))


def test_an_unmasked_upload_from_before_the_key_holder_is_not_sent_again(mock):
    assert not mock.turn("a", settings=run_settings()).record.seals
    assert not any(isinstance(said, Report) and said.offer for said in mock.show("a"))


def test_a_masked_upload_is_sent_again_byte_for_byte(mock):
    stored = mock.turn("a")
    (report,) = mock.show("a")
    assert (report.offer.update, report.offer.seals) == (describe(stored.payload), stored.record.seals)


def test_a_budget_holds_in_a_new_run_and_against_less_noise(tmp_path):
    mock = Mock(tmp_path)
    admit(tmp_path / "a", "a", [mock.keyholder], epsilon=3)
    noisy, faint = (changed(mock.settings, {"privacy.noise": noise}) for noise in (4, 1e-200))
    for settings in (mock.settings, faint):
        with pytest.raises(UnfitError, match="has no differential privacy"):
            mock.show("a", settings=settings)
    mock.turn("a", settings=noisy)
    assert all(mock.show("a", settings=noisy)[0].offer for _ in range(3))
    assert mock.show("a", settings=noisy, run="f" * 16)[0].problem == "budget"


@pytest.mark.parametrize("charged_by_a_release", [0, 3e12])
def test_noise_that_counts_as_none_spends_nothing_so_a_later_budget_can_be_met(
    tmp_path, charged_by_a_release
):
    mock, file = Mock(tmp_path), tmp_path / "a/privacy.json"
    noisy, faint = (changed(mock.settings, {"privacy.noise": noise}) for noise in (4, 0.05))
    mock.turn("a", settings=faint)
    assert mock.show("a", settings=faint)[0].offer
    assert json.loads((tmp_path / "a/sent.jsonl").read_text())["epsilon"] is None
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"rho": stored["rho"] + charged_by_a_release + rho_of_turn(4)}))

    admit(tmp_path / "a", "a", [mock.keyholder], epsilon=4)
    mock.turn("a", settings=noisy, round=2)
    assert mock.show("a", settings=noisy, round=2)[0].offer
    assert ClientStore(tmp_path / "a").safeguards.epsilon_spent() == pytest.approx(epsilon_after(4, 2))
