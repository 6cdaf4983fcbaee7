"""Holds lessons out by path, since the instructions of one path would give each other away."""

from collections.abc import Sequence

from edge_client.learning.lessons import Lesson
from shared.seeds import stable_hash


def hold_out(lessons: Sequence[Lesson], fold: int, folds: int) -> tuple[list[Lesson], list[Lesson]]:
    """The kept lessons and the held ones. A path stays in its fold when others are added.

    Where the fold would be empty, or everything, one path stands in for it. A lone path is on both sides.
    """
    hashes = {path: stable_hash("fold", path) for path in {lesson.episode.path_id for lesson in lessons}}
    if len(hashes) == 1:
        return list(lessons), list(lessons)
    held = {path for path, value in hashes.items() if value % folds == fold % folds}
    if len(held) in (0, len(hashes)):
        held = {sorted(hashes, key=hashes.__getitem__)[fold % len(hashes)]}
    return (
        [lesson for lesson in lessons if lesson.episode.path_id not in held],
        [lesson for lesson in lessons if lesson.episode.path_id in held],
    )
