"""A secure fleet in one process: the real learner, masks and sums, without a broker or last turns."""

import secrets
from collections.abc import Mapping, Sequence

from coordinator.aggregation.aggregator import mean_delta, server_step, unmasked_sum
from coordinator.keyholder.serve import sum_masks
from coordinator.rounds.cohort import draw
from edge_client.agents import agent_for
from edge_client.federation.upload import clipped_integers, mask, shared_delta
from edge_client.federation.words import withheld_word_layers
from edge_client.local_trainer import LocalTrainer
from edge_client.turn import PersonalState, Turn
from shared.navigation.episode import Episode
from shared.privacy.keyholder_file import VERSION, KeyHolderFile
from shared.privacy.seals import keyholder_key, unseal
from shared.privacy.terms import Protection, Terms, terms_of
from shared.protocol.codec import decode, encode
from shared.settings.schema import Settings
from shared.weights import Weights, layers_of
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house


class PrivateFleet:
    def __init__(
        self,
        folder: DataFolder,
        settings: Settings,
        episodes: Mapping[str, Sequence[Episode]],
        shares_words: bool = False,
    ) -> None:
        self._shares_words, self._withheld = shares_words, withheld_word_layers(settings, shares_words)
        self.folder, self.settings, self._episodes = folder, settings, episodes
        self.master, self._velocity = agent_for(settings).initial_weights(), {}
        self.shapes = {name: tensor.shape for name, tensor in self.master.items()}
        self._learners: dict[str, LocalTrainer] = {}
        self._states: dict[str, PersonalState] = {}

    def house(self, scan: str):
        return load_house(self.folder, scan, self.settings.features, needs_captions=False)

    def published(self) -> Weights:
        return decode(encode(self.master, self.settings.federation.download_bits))

    def play_round(self, number: int) -> dict[str, Weights]:
        """Runs one round, and returns the cohort's deltas.

        It has two key holders, which add as much noise as one key holder and the coordinator would.
        """
        start, deltas = self.published(), {}
        for scan in draw(self.settings, number, self._episodes):
            if scan not in self._learners:
                data = self._episodes[scan], {scan: self.house(scan)}
                self._learners[scan] = LocalTrainer(lambda _, data=data: data)
            turn = Turn(self.settings, scan, number, start, shares_words=self._shares_words)
            trained = self._learners[scan].take_turn(turn, self._states.get(scan, PersonalState()))
            self._states[scan] = trained.private
            deltas[scan] = shared_delta(trained.private, start, self._withheld)
        mean = self.sum_securely(deltas, self.settings, keyholders=2)[1]
        server_step(self.master, self._velocity, mean, self.settings.federation, number)
        return deltas

    def terms(self, settings: Settings) -> Terms:
        return terms_of(settings, "", 1, "", self.shapes)

    def sum_securely(
        self, deltas: Mapping[str, Weights], settings: Settings, keyholders: int
    ) -> tuple[dict[str, bytes], Weights]:
        """Returns what the coordinator would see: the masked updates, and their mean."""
        terms, keys = self.terms(settings), [secrets.token_bytes(32) for _ in range(keyholders)]
        admissions = [
            KeyHolderFile(
                version=VERSION, key=keyholder_key(key), floor=Protection.of(settings), signing_key=key
            )
            for key in keys
        ]
        # Under differential privacy, a robot claims every layer.
        everything = layers_of(self.shapes) if settings.privacy.noise else []
        sent = {
            scan: mask(
                clipped_integers(delta, self.shapes, settings, terms),
                everything or layers_of(delta),
                terms,
                admissions,
            )
            for scan, delta in deltas.items()
        }
        responses = [
            sum_masks([unseal(seals[place], terms, key) for _, seals in sent.values()], terms)
            for place, key in enumerate(keys)
        ]
        updates = {scan: payload for scan, (payload, _) in sent.items()}
        return updates, mean_delta(*unmasked_sum(updates.values(), responses, terms), terms, self.shapes)
