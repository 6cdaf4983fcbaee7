"""A plain fleet in one process: the real learner, uploads, aggregation and schedule, without a broker."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from coordinator.aggregation.aggregator import median_turns, server_step
from coordinator.aggregation.concerns import RECENT_ROUNDS, recently_noted
from coordinator.aggregation.momentum import agreement_of
from coordinator.aggregation.rule import Update, find_rule
from coordinator.records import Client, Progress, RoundRecord
from coordinator.rounds.cohort import draw, next_schedule
from edge_client.agents import agent_for
from edge_client.federation.upload import build_upload
from edge_client.federation.words import withheld_word_layers
from edge_client.local_trainer import LocalTrainer, Source
from edge_client.turn import PersonalState, Turn
from shared.protocol.codec import Encoded, decode, encode
from shared.protocol.messages import Blob
from shared.settings.choices import changed
from shared.settings.schema import Settings
from shared.weights import Weights


class LocalFleet:
    def __init__(self, settings: Settings, sources: Mapping[str, Source], shares_words: bool = False) -> None:
        self.shares_words, self.history = shares_words, []
        self.master, self._velocity = agent_for(settings).initial_weights(), {}
        self.learners = {name: LocalTrainer(source) for name, source in sources.items()}
        self.states = dict.fromkeys(sources, PersonalState())
        self.losses: dict[str, float] = {}  # of the latest round's turns
        self._progress = Progress(run="", settings=settings, model=Blob("", 0))
        self._clients = {name: Client(name=name) for name in sources}
        self._residuals: dict[str, Weights] = {}

    @property
    def settings(self) -> Settings:
        return self._progress.settings

    @property
    def round(self) -> int:
        """How many rounds have closed."""
        return self._progress.closed

    def published(self) -> Weights:
        return decode(encode(self.master, self.settings.federation.download_bits))

    def play_round(self, present: Iterable[str] | None = None) -> dict[str, Encoded]:
        """Runs one round among the robots that are present, or all, and returns their uploads."""
        number, federation, start = self.round + 1, self.settings.federation, self.published()
        cohort, noted = draw(self.settings, number, present or self.learners), recently_noted(self.history)
        self._progress, self.losses = replace(self._progress, cohort=cohort), {}
        updates = [self._take_turn(name, start)._replace(was_noted=name in noted) for name in cohort]
        delta, notes, squares = find_rule(federation.aggregation)(updates, federation)
        turns = median_turns(self.history[-RECENT_ROUNDS:], self._progress)
        agreement = agreement_of(delta, squares, len(updates))
        server_step(self.master, self._velocity, delta, federation, number, turns, agreement=agreement)
        self.history.append(RoundRecord(round=number, included=cohort, bounded=notes))
        schedule = next_schedule(self._progress, self._clients.values())
        settings = changed(self.settings, {"federation.schedule_start": schedule.start})
        self._progress = replace(
            self._progress, closed=number, settings=settings, scheduled_episodes=schedule.episodes
        )
        return {update.client: update.delta for update in updates}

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

    def _take_turn(self, name: str, start: Weights) -> Update:
        turn = Turn(self.settings, name, self.round + 1, start, shares_words=self.shares_words)
        trained = self.learners[name].take_turn(turn, self.states[name])
        withheld = withheld_word_layers(self.settings, self.shares_words)
        residual, bits = self._residuals.get(name, {}), self.settings.federation.upload_bits
        upload = build_upload(trained.private, start, residual, withheld, bits)
        self.states[name], self._residuals[name] = trained.private, upload.residual_if_included
        self.losses[name], client = trained.loss, self._clients[name]
        client.episodes = max(client.episodes, trained.episodes)
        return Update(name, trained.episodes, Encoded(upload.payload))
