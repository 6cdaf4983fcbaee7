"""Reads an instruction: runs the reader's network, and turns its outputs into places and legs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np

from edge_client.agents.planner.reader import features
from edge_client.agents.planner.reader.encoder import Encoder
from edge_client.agents.planner.reader.features import (
    MOST_TOKENS,
    STOP_ROLES,
    Caveat,
    Intent,
    Quantity,
    Role,
    Sentence,
    Tag,
    Token,
)
from edge_client.agents.planner.reader.names import Keys, Mention, NameFinder, Waypoints, is_everyday
from edge_client.agents.planner.reader.templates import word_list
from edge_client.agents.planner.reader.words import Word, normalized, read_words
from shared.weights import Floats

Network = Callable[[Sentence], tuple[Floats, Floats]]  # gives the outputs of each token, and of the sentence

# Roles that lead to the same route. The confidence is about the route, so it adds their probabilities up.
_ALIKE = (STOP_ROLES, (Role.passed,), (Role.avoided,), (Role.inside, Role.near, Role.mentioned))
_QUALIFYING = (Role.inside, Role.near)
_THROUGH = ("through", "thru", "via", "across", "durch", "über", "par", "por", "через", "穿")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "next", "last")
_OPENINGS = ("door", "doorway", "room", "opening")  # "the second door" is no short form of "the front door"
_ROOM_ODDS = 20
_CONTRACTED = ("it", "he", "she", "that", "there", "here", "where", "what", "who", "how", "let")  # "it's"


@dataclass(eq=False)
class Place:
    """What an instruction says of one place, in all of its mentions."""

    said: str
    tokens: list[int]
    words: Sequence[Word]  # of its first mention
    names: Sequence[Keys] = ()  # that it may stand for; none if the site does not know it
    members: Sequence[Waypoints] = ()  # the waypoints of each name, or of each part of a range
    is_range: bool = False
    is_partial: bool = False  # only a part of it is a name: "the guest bathroom", where there is a "bathroom"
    is_entered: bool = False  # on the way, as in "through the yard", and not only passed
    qualifiers: list["Place"] = field(default_factory=list)  # that it is inside or near
    outputs: Floats = field(init=False, repr=False)
    roles: Floats = field(init=False, repr=False)  # the probability of each
    role: Role = field(init=False)

    @property
    def waypoints(self) -> Waypoints:
        return frozenset().union(*self.members)

    @property
    def stop_probability(self) -> float:
        return float(self.roles[: len(STOP_ROLES)].sum())


@dataclass
class Leg:
    """One stop of an instruction, with how to get there."""

    goal: Place | None  # None where only directions tell it
    action: Role
    quantity: Quantity = Quantity.one
    returns: bool = False  # to the start, after this stop
    directions: range | None = None  # their characters in the text
    passes: list[Place] = field(default_factory=list)


@dataclass
class Reading:
    text: str
    tokens: list[Token]
    sentence: Sentence
    words: list[Sequence[Word]]  # of each token
    place_probabilities: Floats  # that each token is part of a place's phrase
    places: list[Place]  # as they are said
    intent: Intent
    caveat: Caveat
    is_route: bool  # all of it is directions to one goal
    is_cut_short: bool  # it is too long to be read whole
    legs: list[Leg]
    intent_confidence: float  # in the intent, and that there is no caveat
    confidence: float  # in that, and in the legs and the places to avoid

    @property
    def avoided(self) -> list[Place]:
        return [place for place in self.places if place.role is Role.avoided]


class Reader:
    """Threads may share one."""

    def __init__(self, encoder: Encoder, network: Network) -> None:
        self.encoder, self._network = encoder, network

    def read(self, instruction: str, names: NameFinder) -> Reading:
        text = normalized(instruction)
        words = read_words(text, 3 * MOST_TOKENS) or [Word(".", "", 0, 0)]
        found = list(_tokenized(words, names))
        parts = found[:MOST_TOKENS]
        tokens = [part.token for part in parts]
        sentence = features.encode(tokens, self.encoder)
        outputs, whole = self._network(sentence)

        (intent, sure_of_intent), (caveat, _) = _best(whole[features.INTENT]), _best(whole[features.CAVEAT])
        if intent == Intent.go:
            sure_of_intent *= float(_softmax(whole[features.CAVEAT])[Caveat.none])
        tags = _softmax(outputs[:, features.PLACE_TAG])
        places = _places(text, parts, tags, outputs, names)
        legs, sure_of_legs = _legs(places, parts, outputs)
        in_places = [token for place in places for token in place.tokens]
        none_missed = float(np.delete(tags[:, Tag.outside], in_places).min(initial=1))
        return Reading(
            text,
            tokens,
            sentence,
            [part.words for part in parts],
            1 - tags[:, Tag.outside],
            places,
            Intent(intent),
            Caveat(caveat),
            bool(_best(whole[features.IS_ROUTE])[0]),
            len(found) > MOST_TOKENS or len(words) == 3 * MOST_TOKENS,
            legs,
            sure_of_intent,
            sure_of_intent * none_missed * sure_of_legs * math.prod(map(_sure_of_role, places)),
        )


@dataclass
class _Part:
    """A token with the words that it stands for."""

    token: Token
    words: Sequence[Word]
    mention: Mention | None = None


def _tokenized(words: Sequence[Word], names: NameFinder) -> Iterator[_Part]:
    mentions, place = {mention.start: mention for mention in names.mentions(words)}, 0
    while place < len(words):
        if mention := mentions.get(place):
            part = _Part(
                Token.mention(mention.places, mention.is_plural), words[place : mention.end], mention
            )
        else:
            word = words[place]
            part = _Part(Token(word.text, is_in_a_name=names.has_word(word.key)), [word])
        yield part
        place += len(part.words)


def _places(
    text: str, parts: Sequence[_Part], tags: Floats, outputs: Floats, names: NameFinder
) -> list[Place]:
    """Returns the places. Phrases for the same waypoints are one place, unless it is visited again."""
    tags = tags.copy()
    tags[[part.mention is not None for part in parts], Tag.outside] = 0
    # A room that the site lacks must not be passed over, so less evidence will do for a room's word.
    tags[[part.token.text in _room_words() for part in parts], Tag.outside] /= _ROOM_ODDS
    tags /= tags.sum(1, keepdims=True) + 1e-9
    places: list[Place] = []
    latest: dict[object, Place] = {}
    after: Keys = ()
    for span in list(_spans(tags)) or _last_name(text, parts, names):
        for place in _linked(text, parts, _with_owner(parts, span), names, after):
            after = place.names[0] if len(place.names) == 1 else after
            identity = place.waypoints if place.names and not place.is_partial else place.said.casefold()
            is_again = (
                parts[place.tokens[-1]].mention and _best(outputs[place.tokens[-1], features.IS_NEW_VISIT])[0]
            )
            if identity in latest and not is_again:
                latest[identity].tokens += place.tokens
            else:
                latest[identity] = place
                places.append(place)
    for place in places:
        place.outputs = outputs[place.tokens].mean(0)
        place.roles = _softmax(place.outputs[features.ROLE])
        alike = max(_ALIKE, key=lambda roles: place.roles[list(roles)].sum())
        before = parts[max(0, place.tokens[0] - 5) : place.tokens[0]]
        place.is_entered = any(part.token.text in _THROUGH for part in before)
        place.role = max(alike, key=place.roles.item)
    heads = [place for place in places if place.role not in (*_QUALIFYING, Role.mentioned)]
    for place in places:
        if place.role in _QUALIFYING and heads:
            min(heads, key=lambda head: _tokens_apart(head, place)).qualifiers.append(place)
    return places


@cache
def _room_words() -> frozenset[str]:
    return frozenset(word_list("places/rooms"))


def _last_name(text: str, parts: Sequence[_Part], names: NameFinder) -> list[range]:
    """Where no place was found, returns the last word that is short for a name: "go and charge"."""
    for token, (word, *_) in reversed([(token, part.words) for token, part in enumerate(parts)]):
        is_plain = is_everyday([word.key]) and not (
            len(word.key) > 1 and text[word.start : word.end].isupper()
        )
        if word.key and not is_plain and len(names.waypoints_of(names.look_up([word]))) == 1:
            return [range(token, token + 1)]
    return []


def _with_owner(parts: Sequence[_Part], span: range) -> range:
    """Returns the phrase with whose it is, since "Jon's desk" is not any desk."""
    owner, *marks = [part.token for part in parts[max(0, span.start - 3) : span.start]] or [Token("")]
    is_owned = (
        [mark.text for mark in marks] == ["'", "s"] and not owner.place and owner.text not in _CONTRACTED
    )
    return range(span.start - 3 * is_owned, span.stop)


def _linked(
    text: str, parts: Sequence[_Part], span: range, names: NameFinder, after: Keys
) -> Iterator[Place]:
    """Yields the place that a phrase stands for, or one for each name in it if together they are none."""
    words = [word for token in span for word in parts[token].words]
    said, mentions = (
        text[words[0].start : words[-1].end],
        [m for token in span if (m := parts[token].mention)],
    )
    is_counted = span.start and parts[span.start - 1].token.text in _ORDINALS and words[-1].key in _OPENINGS
    if not any(word.key for word in words) or (is_counted and not mentions):
        return
    found = [] if mentions and len(span) == 1 else names.look_up(words, after)
    if len(found) > 1 and span.start and not parts[span.start - 1].mention:  # "the large meeting room"
        found = (
            sorted(set(found).intersection(names.look_up([*parts[span.start - 1].words, *words]))) or found
        )
    if found or not mentions:
        yield Place(said, list(span), words, found, [names.waypoints[name] for name in found])
    elif len(mentions) == 1:
        (mention,) = mentions
        yield Place(
            said, list(span), words, [mention.name], mention.places, len(mention.places) > 1, len(span) > 1
        )
    else:
        starts = [token for token in span if parts[token].mention]
        for first, end in pairwise([span.start, *starts[1:], span.stop]):
            yield from _linked(text, parts, range(first, end), names, after)


def _legs(places: Sequence[Place], parts: Sequence[_Part], outputs: Floats) -> tuple[list[Leg], float]:
    """Returns the legs in their order, and the confidence in that order and in each leg's particulars."""
    stops = [place for place in places if place.role in STOP_ROLES]
    directions: dict[int, range] = {}  # by the row of their stop
    rows: list[tuple[Place | None, Floats]] = [(place, place.outputs) for place in stops]
    for span in _spans(_softmax(outputs[:, features.DIRECTIONS_TAG])):
        characters = range(parts[span[0]].words[0].start, parts[span[-1]].words[-1].end)
        if inner := [row for row, place in enumerate(stops) if place.tokens[0] in span]:
            directions[inner[-1]] = characters
        elif len(span) > 1:
            directions[len(rows)] = characters
            rows.append((None, outputs[span.start : span.stop].mean(0)))
    count = len(rows)
    rows += [(place, place.outputs) for place in places if place.role is Role.passed]
    if not count:
        return [], 1.0
    before = 1 / (1 + np.exp(-features.precedence(np.array([row for _, row in rows])).clip(-30, 30)))
    order = np.argsort(-before.sum(1), kind="stable").tolist()
    confidence = math.prod(before[a, b] for a, b in pairwise(row for row in order if row < count))
    legs: list[Leg] = []
    passes: list[Place] = []
    for row in order:
        place, output = rows[row]
        if row >= count:
            passes += filter(None, [place])
            continue
        (quantity, sure_of_quantity), (returns, sure_of_return) = map(
            _best, (output[features.QUANTITY], output[features.RETURNS])
        )
        confidence *= sure_of_return * (sure_of_quantity if place and len(place.waypoints) > 1 else 1)
        action = Role(int(output[features.ROLE][: len(STOP_ROLES)].argmax()))
        legs.append(Leg(place, action, Quantity(quantity), bool(returns), directions.get(row), passes))
        passes = []
    legs[-1].passes += passes
    return legs, float(confidence)


def _spans(tags: Floats) -> Iterator[range]:
    first = None
    is_outside = [*(tags[:, Tag.outside] > 0.5).tolist(), True]
    for token, outside in enumerate(is_outside):
        if first is not None and (outside or tags[token, Tag.begins] > tags[token, Tag.continues]):
            yield range(first, token)
            first = None
        if first is None and not outside:
            first = token


def _tokens_apart(head: Place, qualifier: Place) -> float:
    """A qualifier follows its place, as in "the desk in the office", or stands right before it."""
    gaps = (own - other for own in qualifier.tokens for other in head.tokens)
    return min(gap if gap > 0 else -gap if gap > -4 else -3 * gap for gap in gaps)


def _sure_of_role(place: Place) -> float:
    return next(float(place.roles[list(roles)].sum()) for roles in _ALIKE if place.role in roles)


def _best(logits: Floats) -> tuple[int, float]:
    probabilities = _softmax(logits)
    return int(probabilities.argmax()), float(probabilities.max())


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(odds / odds.sum(-1, keepdims=True))
