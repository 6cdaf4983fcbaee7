"""Made-up instructions on which a robot compares two models, whether or not it has demonstrations.

Half are directions, for the route scorer. The others are errands and remarks, for the reader.
"""

import re
from functools import cache
from random import Random

from edge_client.agents.planner.made_up import made_up_sites
from edge_client.agents.planner.reader.templates import Template, all_templates, choose, word_list
from shared.navigation.episode import Episode
from shared.seeds import stable_hash
from shared.site.model import Site, Waypoint, both_ways

_DIRECTIONS, _SENTENCES = 90, 75  # Some routes cannot be described, so fewer directions come of it.
_ROOMS = ("kitchen", "lab", "workshop", "library", "canteen", "laundry", "garage", "studio", "gym")
_START = "start"
_PLACE = re.compile(r"<(?:[vpd](\d)(\+?)|[xn])>")
_WORD_LISTS = {"{thing}": "things", "{item}": "things", "{person}": "people"}


@cache
def made_up_trials() -> list[tuple[Site, list[Episode]]]:
    random = Random(stable_hash("trials"))
    templates = random.sample([each for each in all_templates() if _is_plain(each)], _SENTENCES)
    return [*made_up_sites(_DIRECTIONS, random), (_hall(), [_filled(each, random) for each in templates])]


def _is_plain(template: Template) -> bool:
    """Returns whether a sentence's stops follow from its slots alone, on any map."""
    has_other_slots = re.search(r"[<\[]", _PLACE.sub("", template.text))
    return template.kind in ("go", "stop", "none") and template.language == "en" and not has_other_slots


def _hall() -> Site:
    """Returns a hall with a door to each room, so that no room lies on the way to another."""
    rooms = [Waypoint(name, (10.0 * place, 10.0), names=(name,)) for place, name in enumerate(_ROOMS)]
    waypoints = [Waypoint(_START, (0.0, 0.0)), *rooms]
    return Site.of("made-up-hall", waypoints, both_ways((_START, name) for name in _ROOMS))


def _filled(template: Template, random: Random) -> Episode:
    """Returns a template's sentence with its stops. Its path has only the start and those stops."""
    rooms, stops = random.sample(_ROOMS, len(_ROOMS)), {}

    def place(slot: re.Match[str]) -> str:
        if not slot[1]:
            return rooms[0]
        stops[slot[1]] = [room := rooms[int(slot[1]) % len(rooms)], *[_START] * len(slot[2])]
        return room

    text = _PLACE.sub(place, choose(template.text, random)).replace("{thing}", "the {thing}")
    for slot, words in _WORD_LISTS.items():
        text = text.replace(slot, random.choice(word_list(words)))
    halts = tuple(stop for _, each in sorted(stops.items()) for stop in each)
    intent = template.kind if halts or template.kind != "go" else "none"
    return Episode(text, text, "made-up-hall", text, (_START, *halts), 0.0, stops=halts, intent=intent)
