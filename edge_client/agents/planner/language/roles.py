"""The part that each phrase plays in an instruction, told by the words around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from edge_client.agents.planner.language import english
from edge_client.agents.planner.language.clauses import ORDINAL, PHRASE, Clause
from edge_client.agents.planner.language.english import CARRYING, CUES, DETERMINERS, FUNCTION_WORDS
from edge_client.agents.planner.language.phrases import Phrase


class Role(Enum):
    STOP = auto()
    SOURCE = auto()  # a stop at which something is picked up
    THROUGH = auto()  # driven through, with no halt
    LANDMARK = auto()  # passed, or turned at
    ORIGIN = auto()  # left behind
    COUNTED = auto()  # "the second door"
    AVOID = auto()
    NEAR = auto()  # says which one the phrase before means: "the printer in the library"
    OBJECT = auto()  # what is carried or worked on
    ASIDE = auto()  # spoken of, but not to be gone to: "instead of the lab", "reception says"


@dataclass
class Part:
    phrase: Phrase
    clause: Clause
    lead: str  # the words of its clause since the phrase before
    tail: str  # and the rest of its clause
    cue: str  # the preposition or verb that governs it
    role: Role = Role.STOP

    @property
    def is_stop(self) -> bool:
        return self.role in (Role.STOP, Role.SOURCE)


_AVOIDING = re.compile(
    r"\b(avoid\w*|without|bypass|except|(away|far) from|clear of|(stay\w*|keep\w*) (out|off|away))\b"
    r"|\b(go|going|get|drive|detour|steer) a?round the$"
)
_NEGATING = re.compile(r"\b(not|never|don t|can t|skip|instead of|rather than)\b")
_NOT_NEGATING = re.compile(
    r"\b(forget|until|till|why not|mind)\b|(not|t) (stop|wait)|without (stopping|wait)"
)
_ENTERING = re.compile(
    r"\b(through|thru|via|past|pass\w*|into|in|near|across|cross|enter|use|take|along|by)\b"
)
_CLOSED = re.compile(r"((which|that) )?(is|are|s) (\w+ )?(closed|blocked|off|out of|being|wet|shut|locked)\b")
_SHUNNED = re.compile(r"(avoid|go a?round|\w+ (clear|out|away) \w+|(don t|do not) go \w*) ?(it|there|that)\b")
_RETRACTING = re.compile(r"(\w+ )?(no( wait)?$|i mean|(scratch|cancel|forget) that|actually\b|make that)")
_TURNING_AT = re.compile(r"\b(left|right|straight|turn|around)( \w+)? (at|by|near)( \w+){0,2}$")
_TURNING_THERE = re.compile(r"((\w+ )?(a )?|(turn|go|head|bear) to (the|your) )(left|right)\b")
_HALTING = re.compile(r"\b(stop|wait|park|halt|finish|end up)\b")
_MOVING = re.compile(r"\b(go|head|drive|come|move|walk|stop|wait|park|proceed|continue|finish|end)\b")
_NEARBY = "|".join([*sorted(english.NEARBY), "close", "nearest", "closest"])
_LOCATING = re.compile(rf"((that|which) )?((is|are|s) )?({_NEARBY})( to| front of)?( \w+)?")
_COUNTING = re.compile(rf"\b(the|your) ({ORDINAL})$")
_DELIVERING = re.compile(rf"^({'|'.join(sorted(CARRYING))}) (\w+ )?(@|it|this|these) to\b")
_SPEAKING = re.compile(r"(says|said|asked|(wants|needs|would like) you to)\b")


def assign_roles(clauses: Sequence[Clause]) -> list[Part]:
    parts: list[Part] = []
    # Whether anything is to be carried: so far, or in "from the store, take the box to the lab".
    carries = any(_DELIVERING.search(clause.text) and not clause.directs for clause in clauses[1:2])
    for clause in clauses:
        if parts and _SHUNNED.match(clause.text):
            parts[-1].role = Role.AVOID
        elif parts and _RETRACTING.match(clause.text) and parts[-1].is_stop:
            parts[-1].role = Role.ASIDE
        carries = carries or not CARRYING.isdisjoint(clause.tokens)
        leads = clause.text.split(PHRASE)
        for number, phrase in enumerate(clause.phrases):
            lead, tail = leads[number].strip(), PHRASE.join(leads[number + 1 :]).strip()
            cue = next((word for word in reversed(lead.split()) if word in CUES), "")
            part = Part(phrase, clause, lead, tail, cue)
            part.role = _role(part, parts[-1] if parts else None, carries)
            parts.append(part)
    return parts


def _role(part: Part, before: Part | None, carries: bool) -> Role:
    beside = before if before and before.clause is part.clause else None
    if before and not beside and _continues_list(part, before):
        part.cue = before.cue
        return before.role
    if refusal := _refusal(part, beside):
        return refusal
    if _COUNTING.search(part.lead) or (part.lead in english.ORDINALS and part.clause.directs):
        return Role.COUNTED
    if beside and beside.role is not Role.COUNTED and _LOCATING.fullmatch(part.lead):
        return _located(part, beside)
    if before and re.match(r"(it|they|which|that) (s|re|is|are) (in|on|at|by|n\w+)\b", part.lead):
        return Role.SOURCE if carries else Role.NEAR
    return _on_the_way(part, carries) or _at_a_stop(part, before, carries)


def _continues_list(part: Part, before: Part) -> bool:
    """ "Past the lab and the gym". But not "not the lab, the gym", nor "the lab, then the gym"."""
    is_bare = DETERMINERS.issuperset(part.lead.split()) and not part.tail.startswith("from")
    if not is_bare or part.clause.start != before.clause.end:
        return False
    if before.role in (Role.NEAR, Role.ORIGIN, Role.COUNTED) or not {"and", "or", ","} >= set(
        part.clause.joint
    ):
        return False
    return part.clause.joint != [","] or before.is_stop or (before.role is not Role.ASIDE and not part.tail)


def _refusal(part: Part, beside: Part | None) -> Role | None:
    """A negation reaches past what is carried: "don't take the post to the lab"."""
    lead = f"{beside.lead} {part.lead}" if beside and beside.role is Role.OBJECT else part.lead
    if _CLOSED.match(part.tail):
        return Role.AVOID
    if _NOT_NEGATING.search(lead) or (part.cue in CARRYING and part.tail.startswith(("to", "from"))):
        return None
    if _AVOIDING.search(lead):
        return Role.AVOID
    if _NEGATING.search(lead):
        return Role.AVOID if _ENTERING.search(part.lead) else Role.ASIDE
    return None


def _located(part: Part, beside: Part) -> Role:
    """ "The keys on the desk" are at the desk, and "the printer in the library" is one printer."""
    is_put = beside.cue in ("put", "drop", "leave", "deliver", "dropping") or bool(
        re.search(r"\b(we|they) need", beside.lead)
    )
    if beside.role is Role.OBJECT or (beside.role is Role.ORIGIN and not beside.phrase.is_whole):
        beside.role = Role.OBJECT
        return Role.STOP if is_put else Role.SOURCE
    if (
        not beside.phrase.waypoints
        and beside.is_stop
        and part.phrase.waypoints
        and part.cue in ("in", "at", "on")
    ):
        role, beside.role = beside.role, Role.OBJECT  # "to the patient in room 4"
        return role
    return Role.NEAR


def _on_the_way(part: Part, carries: bool) -> Role | None:
    cue, lead, directs = part.cue, part.lead, part.clause.directs
    if cue == "from" or (cue != "drop" and re.search(r"\b(out of|off)( the| my| your)?$", lead)):
        is_visited = carries or re.search(r"\bneeds?\b|@ from|from (the )?@ to\b", part.clause.text)
        return Role.SOURCE if is_visited else Role.ORIGIN
    if cue in english.LEAVING or re.match(r"behind you|out$", part.tail) or "your back to" in lead:
        return Role.ORIGIN
    if "by way of" in lead or cue == "via":
        return Role.THROUGH if directs else Role.STOP
    if cue in english.THROUGH and "pick" not in lead:
        return Role.THROUGH
    if cue == "take" and part.phrase.words[-1] in english.WAYS:
        return Role.THROUGH
    if cue in ("before", "after") and part.clause.tokens[0] == cue and not directs:
        return None  # in time: "after the lab, go to the kitchen"
    is_turned_at = _TURNING_AT.search(lead) or (cue != "to" and _TURNING_THERE.match(part.tail))
    if (
        cue in english.PASSING
        or part.tail.startswith("passed")
        or (is_turned_at and not _HALTING.search(lead))
    ):
        return Role.LANDMARK
    return None


def _at_a_stop(part: Part, before: Part | None, carries: bool) -> Role:
    cue, phrase, words = part.cue, part.phrase, part.lead.split()
    if _SPEAKING.match(part.tail):
        return Role.ASIDE
    if cue in CARRYING or ("pick" in words[-3:-1] and cue == "up"):
        is_recipient = re.match(rf"({'|'.join(DETERMINERS)}) @", part.tail)  # "bring reception the post"
        return Role.STOP if is_recipient and phrase.is_named else Role.OBJECT
    if cue == "ask" or (cue in ("at", "in") and not english.FETCHING.isdisjoint(words)):
        return Role.SOURCE
    if cue == "for" and not _MOVING.search(part.lead):
        return Role.STOP if phrase.is_named and not (before and before.cue == "ask") else Role.OBJECT
    if _is_a_chore(part, before):
        return Role.NEAR if cue in english.NEARBY else Role.OBJECT
    if phrase.is_whole:
        return Role.STOP
    if phrase.waypoints:
        is_subject = phrase.is_named and re.match(r"(has|needs|wants|would)\b", part.tail)
        is_ordered = (
            not set(words) - DETERMINERS - {"first", "finally"}
            and not part.tail
            and (words or phrase.is_named)
        )
        return Role.STOP if cue or is_subject or is_ordered else Role.OBJECT
    is_purpose = words[-1:] == ["to"] and not (carries or _MOVING.search(part.lead) or "off" in words)
    is_place = cue in ("to", "into", "at", "towards", "for", "visit") or (_MOVING.search(part.lead) and cue)
    return Role.STOP if is_place and not is_purpose else Role.OBJECT


def _is_a_chore(part: Part, before: Part | None) -> bool:
    """What is done on arriving: "go to the lounge and water the plants", "... and put it on the table"."""
    if not before or before.role not in (Role.STOP, Role.NEAR) or part.cue in ("to", "into", "via"):
        return False
    words = part.lead.split()
    if not part.cue:
        return len(words) > 1 and words[-1] in DETERMINERS and words[-2] not in FUNCTION_WORDS
    if not part.phrase.waypoints:
        return True
    return not part.phrase.is_named and not _MOVING.search(part.lead) and part.cue not in ("visit", "after")
