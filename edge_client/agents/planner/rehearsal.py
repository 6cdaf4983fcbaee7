"""Made-up examples, which are mixed with a site's few so that the model does not forget what it knows."""

from collections.abc import Iterator
from functools import cache, lru_cache
from random import Random

import numpy as np
from numpy.random import Generator

from edge_client.agents.planner.config import PlannerSettings
from edge_client.agents.planner.examples import Example, ReaderExample, prepare
from edge_client.agents.planner.made_up import EPISODES_IN_A_SITE, made_up_sites
from edge_client.agents.planner.reader.encoder import open_encoder
from edge_client.agents.planner.reader.features import encode
from edge_client.agents.planner.reader.labels import Labelled
from edge_client.agents.planner.reader.templates import SentenceMaker, all_templates
from edge_client.agents.planner.runtime import base_reader
from edge_client.agents.planner.scoring import SiteIndex
from shared.navigation.episode import Episode
from shared.navigation.views import COLUMNS
from shared.seeds import stable_hash


class Rehearsal:
    """A pool of `options.own_instructions` directions, and as many sentences, made as they are drawn."""

    def __init__(self, settings: PlannerSettings) -> None:
        self._settings, self.size = settings, settings.options.own_instructions
        self._sites: dict[int, list[Example]] = {}
        self._sentences: dict[int, ReaderExample] = {}

    def directions(self, count: int, random: Generator) -> list[Example]:
        drawn: list[Example] = []
        for site in random.permutation(-(-self.size // EPISODES_IN_A_SITE)).tolist():
            if len(drawn) < count:
                drawn += self._site(site)
        return drawn[: min(count, self.size)]

    def sentences(self, count: int, random: Generator) -> list[ReaderExample]:
        return [self._sentence(number) for number in random.permutation(self.size)[:count].tolist()]

    def _site(self, number: int) -> list[Example]:
        if number not in self._sites:
            random = Random(stable_hash(self._settings.seed, "made-up site", number))
            self._sites[number] = list(made_up_examples(self._settings, EPISODES_IN_A_SITE, random))
        return self._sites[number]

    def _sentence(self, number: int) -> ReaderExample:
        if number not in self._sentences:
            name = f"made-up-sentence-{number}"
            labels = _sentence_maker().make(Random(stable_hash(self._settings.seed, name)))
            labelled = Labelled(encode(labels.tokens, open_encoder()), labels)
            self._sentences[number] = ReaderExample(Episode(name, name, "", "", (), 0.0), labelled)
        return self._sentences[number]


@lru_cache(maxsize=1)
def rehearsal_for(settings: PlannerSettings) -> Rehearsal:
    """Returns a pool that outlasts changes of the site's data, and that a simulation's robots share."""
    return Rehearsal(settings)


@cache
def _sentence_maker() -> SentenceMaker:
    return SentenceMaker(all_templates())


def made_up_examples(settings: PlannerSettings, count: int, random: Random) -> Iterator[Example]:
    for site, episodes in made_up_sites(count, random):
        blank = np.zeros((len(site.waypoints), COLUMNS, settings.features.width), np.float16)
        index = SiteIndex(site, blank if settings.features.kind == "image" else None, settings, base_reader())
        yield from prepare(index, episodes, 3 * settings.options.training_routes)
