"""A plain fleet in one process: the real learner, uploads and aggregation rule, without a broker."""

from collections import Counter
from collections.abc import Mapping
from statistics import median_low

from coordinator.aggregation.aggregator import server_step
from coordinator.aggregation.momentum import agreement_of
from coordinator.aggregation.rule import Update, find_rule
from coordinator.rounds.cohort import draw
from edge_client.agents import agent_for
from edge_client.federation.upload import build_upload
from edge_client.federation.words import withheld_word_layers
from edge_client.local_trainer import LocalTrainer, Source
from edge_client.turn import PersonalState, Turn
from shared.protocol.codec import Encoded, decode, encode
from shared.settings.schema import Settings
from shared.weights import Weights


class LocalFleet:
    def __init__(self, settings: Settings, sources: Mapping[str, Source], shares_words: bool = False) -> None:
        self.settings, self.shares_words, self.round = settings, shares_words, 0
        self.master, self._velocity = agent_for(settings).initial_weights(), {}
        self.learners = {name: LocalTrainer(source) for name, source in sources.items()}
        self.states = dict.fromkeys(sources, PersonalState())
        self._residuals: dict[str, Weights] = {}
        self._turns, self.notes = Counter(), []

    def published(self) -> Weights:
        return decode(encode(self.master, self.settings.federation.download_bits))

    def play_round(self) -> dict[str, Weights]:
        """Runs one round, and returns the uploads as the coordinator reads them."""
        self.round += 1
        federation, start, updates = self.settings.federation, self.published(), []
        withheld = withheld_word_layers(self.settings, self.shares_words)
        cohort = sorted(draw(self.settings, self.round, self.learners))
        for name in cohort:
            turn = Turn(self.settings, name, self.round, start, shares_words=self.shares_words)
            trained = self.learners[name].take_turn(turn, self.states[name])
            residual = self._residuals.get(name, {})
            upload = build_upload(trained.private, start, residual, withheld, federation.upload_bits)
            self.states[name], self._residuals[name] = trained.private, upload.residual_if_included
            updates.append(Update(name, trained.episodes, Encoded(upload.payload)))
        delta, notes, squares = find_rule(federation.aggregation)(updates, federation)
        turns = median_low(self._turns[name] for name in cohort)
        agreement = agreement_of(delta, squares, len(updates))
        server_step(self.master, self._velocity, delta, federation, self.round, turns, agreement=agreement)
        self._turns.update(cohort)
        self.notes += notes.items()
        return {update.client: dict(update.delta) for update in updates}

    def last_turn(self, name: str, settings: Settings | None = None) -> PersonalState:
        """Returns the robot's own model after the rounds so far."""
        turn = Turn(
            settings or self.settings,
            name,
            self.round + 1,
            self.published(),
            is_last=True,
            shares_words=self.shares_words,
        )
        return self.learners[name].take_turn(turn, self.states[name]).private
