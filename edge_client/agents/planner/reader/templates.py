"""Makes labelled sentences from the templates in `sentences/`, whose README has the notation.

Templates are joined, wrapped in courtesies and roughened, and their places are filled in the ways in which
the reader meets them: as a known name, a bare number, or words that no site's names need have.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from random import Random
from typing import NamedTuple

from edge_client.agents.planner.reader.features import MOST_TOKENS, Caveat, Intent, Quantity, Role, Tag, Token
from edge_client.agents.planner.reader.labels import Labels, PlaceLabel
from edge_client.agents.planner.reader.words import read_words

_ENGLISH = ("home", "carrying", "logistics", "visits", "staff", "no-movement", "directions", "terse")
_REPEATS = {"terse": 12} | dict.fromkeys(
    ("de", "fr", "es", "ru", "zh"), 2
)  # times that a file's lines are drawn
_ROOM = {
    "en": "(room|rm|bay|no.|number)",
    "de": "(zimmer|raum)",
    "fr": "(chambre|salle)",
    "es": "(habitación|sala)",
}
_ROOM |= {"ru": "(комнату|номер)", "zh": "(房间|号房|室)"}
_THEN = {
    "en": "(, then| and then|. then| then| and|, and|. after that|, and after that|. next,"
    "|. afterwards|;|.) ",
    "de": "(, dann| und dann|. danach| und) ",
    "fr": "(, puis| et ensuite|. ensuite| et) ",
    "es": "(, luego| y después|. después| y) ",
    "ru": "(, потом| и затем|, а потом| и) ",  # noqa: RUF001
    "zh": "(，然后|，再|。之后)",  # noqa: RUF001
}
_OPENERS = (
    "(please|please|robot|hey robot,|hey|hi,|ok|okay,|now|so|um|right,|listen,|sorry,"
    "|good morning,|robot please"
    "|could you|can you|could you please|can you please|would you|will you|i want you to|i need you to"
    "|you should|you need to|you must|i'd like you to|make sure to|{person} here,|michael|quickly|just) "
)
_CLOSERS = (
    "( please|, please| thanks|, thank you| now| for me| asap| robot|, ok| right away| slowly| quickly| pls)"
)
_DESCRIPTIONS = (
    "(small|big|large|little|white|black|brown|red|blue|green|grey|wooden|wood|metal|glass|round|square|long|tall"
    "|short|dark|old|new|dirty|empty|low|tiny|marble|white wooden|small round|big black|dark brown|same)"
)
_CONDITIONS = (
    "(if it is free|if nobody is there|unless it is locked|if the door is open|if {person} asks"
    "|only if it's empty|when {person} calls|once the meeting is over|in case it rains|if your battery is low"
    "|provided it's quiet)"
)
_TIMES = (
    "(at nine|at 5 pm|tomorrow|in ten minutes|at noon|every hour|tonight|at 14:30|after lunch|on friday"
    "|tomorrow morning|in half an hour|later today|by 8 am tomorrow)"
)
_ROLES = {"v": Role.visit, "p": Role.pick, "d": Role.drop, "t": Role.passed, "x": Role.avoided}
_ROLES |= {"in": Role.inside, "near": Role.near, "n": Role.mentioned}
_INTENTS = {"stop": Intent.stop, "none": Intent.none}
_CAVEATS = {"if": Caveat.condition, "time": Caveat.time, "other": Caveat.language}

_KIND = re.compile(r"(?:(stop|none|if|time|route|other): )?(.*)")
_PARTS = re.compile(r"(<[^<>]*>|\[(?:[vpd]\d+\+?: )?|\]|\{\w+\})")
_LABEL = re.compile(r"([a-z]+)(\d*)(?:=(\d+))?([+*?]*)")
_NUMBERED = re.compile(r"(?<=[<\[][vpdt])\d+|(?<=\d=)\d+")
_GOAL = re.compile(r"<[^<>]*>")
_ALTERNATIVES = re.compile(r"\(([^()]*\|[^()]*)\)")


class Template(NamedTuple):
    kind: str  # its prefix, or "go"
    text: str
    language: str


@cache
def all_templates() -> list[Template]:
    languages = dict.fromkeys(_ENGLISH, "en") | {each: each for each in _THEN if each != "en"}
    return [
        Template(match[1] or "go", match[2], language)
        for file, language in (languages | {"other-languages": "other"}).items()
        for line in word_list(file) * _REPEATS.get(file, 1)
        if (match := _KIND.fullmatch(line))
    ]


@cache
def word_list(name: str) -> list[str]:
    lines = files(__package__).joinpath(f"sentences/{name}.txt").read_text("utf-8").splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


class SentenceMaker:
    """Makes sentences from some templates. The same seed gives the same sentences."""

    def __init__(self, templates: Sequence[Template]) -> None:
        self._templates = templates
        self._requests = {
            language: [t for t in templates if t[::2] == ("go", language) and _last_number(t.text)]
            for language in _THEN
        }
        english = [each for each in templates if each.language == "en"]
        self._routes = [t.text for t in english if t.kind == "route" and len(t.text) < 90]
        self._asides = [t.text for t in english if t.kind == "none" and "<" in t.text and len(t.text) < 70]

    def make(self, random: Random, template: Template | None = None) -> Labels:
        template = template or random.choice(self._templates)
        labels = _Filling(self._varied(template, random), random).labels
        return labels if 0 < len(labels.tokens) <= MOST_TOKENS else self.make(random)

    def _varied(self, template: Template, random: Random) -> Template:
        kind, text, language = template
        is_request = kind == "go" and _last_number(text) > 0
        while is_request and _last_number(text) < 5 and len(text) < 110 and random.random() < 0.2:
            text = _joined(text, _THEN[language], self._next_request(language, random))
        while kind == "route" and language == "en" and len(text) < 260 and random.random() < 0.3:
            earlier = _GOAL.sub("<n>", random.choice(self._routes))
            text = earlier.rstrip(".?!") + "(.|.|.|, then|,| and) " + text
        if language == "en":
            if is_request and random.random() < 0.05:
                aside = random.choice(self._asides)
                text = f"{aside}(.|,) {text}" if random.random() < 0.4 else f"{text}(.|,) {aside}"
            elif is_request and random.random() < 0.03:
                kind, clause = random.choice([("if", _CONDITIONS), ("time", _TIMES)])
                text = f"{clause}(,|) {text}" if random.random() < 0.4 else f"{text} {clause}"
            text = (
                _OPENERS * (random.random() < 0.2 and kind != "none")
                + text
                + _CLOSERS * (random.random() < 0.1)
            )
        if text[-1] not in ".?!。？！":  # noqa: RUF001
            text += random.choice(("", "", "", ".", ".", "!"))
        return Template(kind, text, language)

    def _next_request(self, language: str, random: Random) -> str:
        if language == "en" and random.random() < 0.1:
            route = random.choice(self._routes)
            return f"[{route}]" if "<v1" in route else f"[v1: {route}]"
        return min((random.choice(self._requests[language]).text for _ in range(2)), key=len)


class _Filling:
    """One template with its slots filled, as `labels`."""

    def __init__(self, template: Template, random: Random) -> None:
        self._random, self._language, kind = random, template.language, template.kind
        self._known_share = random.choices((1.0, 0.55, 0.0), (50, 42, 8))[0]
        self._keeps_marks, self._slips = random.random() > 0.25, random.choice((0, 0, 0, 0, 0, 0.08))
        self._tokens: list[Token] = []
        self._place_tags: list[Tag] = []
        self._places: dict[str, PlaceLabel] = {}
        self._names: dict[str, tuple[list[Token], str]] = {}  # by place: its tokens, and its first label
        self._new_visits: dict[int, bool] = {}
        directions = self._fill(choose(template.text, random))
        self.labels = Labels(
            self._tokens,
            (_INTENTS.get(kind, Intent.go),),
            None if kind in _INTENTS else _CAVEATS.get(kind, Caveat.none),
            kind == "route" if kind == "route" or (kind != "other" and self._places) else None,
            list(self._places.values()),
            self._place_tags,
            None if kind == "route" else directions,
            self._new_visits,
        )

    def _fill(self, text: str) -> list[Tag]:
        """Adds the text's tokens, and returns their tags as directions."""
        spans, first, label = [], 0, ""
        for part in _PARTS.split(text):
            if part.startswith("<"):
                self._add_place(part[1:-1])
            elif part.startswith("["):
                first, label = len(self._tokens), part[1:].strip(": ")
            elif part == "]":
                spans.append(span := range(first, len(self._tokens)))
                if label:
                    self._place(label).tokens += span
            elif part.startswith("{"):
                self._add_object(part[1:-1])
            else:
                self._add_words(part)
        tags = [Tag.outside] * len(self._tokens)
        for span in spans:
            for place in span:
                tags[place] = Tag.begins if place == span[0] else Tag.continues
        return tags

    def _add_words(self, text: str) -> None:
        random = self._random
        for word in read_words(text):
            if word.key or word.text == "'" or self._keeps_marks:
                said = _slip(word.text, random) if random.random() < self._slips else word.text
                is_in_a_name = random.random() < (0.5 if word.key.isdecimal() else 0.03) and bool(word.key)
                self._add([Token(said, is_in_a_name=is_in_a_name)], is_place=False)

    def _add_object(self, slot: str) -> None:
        """Adds a thing or a person.

        A thing may begin with a name: "printer paper", where there is a printer.
        """
        random = self._random
        if slot == "person":
            self._add_words(random.choice(word_list("people")))
            return
        quantity = choose("(a|a|the|the|the|the|my|some|this|that|two|2|3|12|a few)", random) * (
            slot == "thing"
        )
        self._add_words(f"{quantity} {choose(_DESCRIPTIONS, random) * (random.random() < 0.15)}")
        if random.random() < 0.03:
            self._add_place("n", is_known=True)
        is_plural = quantity in ("two", "2", "3", "12", "a few")
        self._add_words(random.choice(word_list("things")) + "s" * is_plural)

    def _add_place(self, label: str, is_known: bool = False) -> None:
        random, tokens = self._random, self._tokens
        _, number, earlier, signs = _split_label(label)
        identity = earlier or number or f"unnumbered {len(tokens)}"
        if identity not in self._names:
            stops = [name for name, first in self._names.values() if name[0].place and _split_label(first)[1]]
            # "Move it from one shelf to another shelf" has one name for two places.
            is_namesake = bool(number and stops) and random.random() < 0.02
            name = random.choice(stops) if is_namesake else self._name(identity, signs, is_known)
            self._names[identity] = name, label
        name = self._names[identity][0]
        if tokens and tokens[-1].text == "the" and not is_known:
            if random.random() < (0.9 if name[-1].text[0].isdecimal() else 0.15):
                del tokens[-1], self._place_tags[-1]
            elif self._language == "en" and random.random() < 0.08:
                self._add_words(choose(_DESCRIPTIONS, random))
        place = self._place(label if number else f"{label} {len(tokens)}")
        for offset, token in enumerate(name):
            if token.place and any(token.place == other.place for other in tokens):
                self._new_visits[len(tokens) + offset] = not place.tokens
        place.tokens += range(len(tokens), len(tokens) + len(name))
        self._add(name, is_place=True)

    def _name(self, identity: str, signs: str, is_known: bool) -> list[Token]:
        """Returns the tokens of a place: a mention, a number or letter, or words that are no whole name."""
        random, is_english = self._random, self._language == "en"
        is_plural = random.random() < (0.6 if "*" in signs else 0.03)
        mention, index = Token.mention(identity, is_plural), self._index()
        if is_known or random.random() < self._known_share:
            return [mention]
        form = random.random() if self._known_share else 1
        if form < (0.26 if is_english else 0.45) and not signs.strip("+"):
            room = [
                Token(word.text, is_in_a_name=is_english and random.random() < 0.5)
                for word in read_words(choose(_ROOM.get(self._language, ""), random))
            ]
            room *= random.random() < (0.15 if is_english else 0.7)
            return [index, *room] if self._language == "zh" else [*room, index]
        if (
            form < 0.3 and is_english and not signs.strip("+")
        ):  # "B2", or a word of a name: "Anna", "charge", "IT"
            word = choose(
                "(home|charge|it|hr|er|icu|physio|quality|admin|security|"
                + random.choice(word_list("people"))
                + ")",
                random,
            )
            said = (
                choose("(a|b|c|d|e|f|g|l)", random) + str(random.randrange(1, 30))
                if random.random() < 0.5
                else word
            )
            return [Token(word.text, is_in_a_name=True) for word in read_words(said)]
        if form < 0.34:
            return [mention, index]
        after_on = self._tokens[-2:-1] and self._tokens[-2].text in ("on", "onto", "off")
        kind = "furniture" if random.random() < (0.9 if after_on else 0.25) else "rooms"
        lists = [kind] if is_english else list(_THEN)[1:4] if self._language == "other" else [self._language]
        said = random.choice(word_list(f"places/{random.choice(lists)}")) + "s" * (is_plural and is_english)
        is_in_a_name = random.random() < 0.4 * bool(self._known_share)
        words = [Token(word.text, is_in_a_name=is_in_a_name) for word in read_words(said)]
        if form < 0.5 and is_english and len(words) > 1 and kind == "rooms":
            return [*words[:-1], mention]  # "the guest bathroom", where only "bathroom" is a name
        return [*words, index] if random.random() < 0.1 else words

    def _index(self) -> Token:
        random = self._random
        number = random.choice(
            (random.randrange(1, 10), random.randrange(1, 40), *random.sample(range(100, 999), 2))
        )
        spoken = choose("(two|three|four|five|six|seven|nine|twelve|a|b|c|d|e|f)", random)
        return Token(spoken if random.random() < 0.15 else str(number), is_in_a_name=random.random() < 0.8)

    def _place(self, label: str) -> PlaceLabel:
        letter, number, _, signs = _split_label(label)
        role = _ROLES[letter]
        quantity = Quantity.every if "*" in signs else Quantity.nearest if "?" in signs else Quantity.one
        is_stop = bool(number) and role is not Role.passed
        place = PlaceLabel([], (role,), int(number) if number else None, "+" in signs if is_stop else None)
        place.quantity = quantity if is_stop else None
        return self._places.setdefault(number or label, place)

    def _add(self, tokens: Sequence[Token], is_place: bool) -> None:
        self._tokens += tokens
        self._place_tags += [Tag.begins, *[Tag.continues] * (len(tokens) - 1)] if is_place else [Tag.outside]


def _split_label(label: str) -> tuple[str, str, str, str]:
    """Returns a slot's letter, its number, the number of the place that it visits again, and its signs."""
    match = _LABEL.match(label)
    assert match, label
    return match[1], match[2], match[3] or "", match[4]


def _last_number(text: str) -> int:
    return max(map(int, _NUMBERED.findall(text)), default=0)


def _joined(first: str, then: str, second: str) -> str:
    offset = _last_number(first)
    return first.rstrip(".?!。") + then + _NUMBERED.sub(lambda number: str(int(number[0]) + offset), second)


def choose(text: str, random: Random) -> str:
    """Returns the text with one of each group of alternatives, such as "(a|b)"."""
    return _ALTERNATIVES.sub(lambda group: random.choice(group[1].split("|")), text)


def _slip(word: str, random: Random) -> str:
    """Returns the word with two letters swapped, or with one left out."""
    if len(word) < 4:
        return word
    place = random.randrange(1, len(word) - 1)
    return word[:place] + word[place + 1] + word[place] * (random.random() < 0.5) + word[place + 2 :]
