"""Recognizes the files of navigation tasks that we do not read, so that one line can say so."""

from shared.errors import InputError
from shared.records import Record

_KEYS = {
    "NDH (CVDN)": ("inst_idx", "dialog_history", "nav_steps"),
    "SOON": ("bboxes",),
    "RxR's follower": ("demonstration_id",),
    "Touchdown": ("route_panoids",),
    "ALFRED": ("turk_annotations",),
}


def refuse_other_format(record: Record, content: str, read: str) -> None:
    """Raises if a record that could not be read is another task's. A sound one may have any extra keys."""
    names = [name for name, keys in _KEYS.items() if any(map(record.has, keys))]
    if record.has("trajectory") and record.field("trajectory").has("obj_heading"):
        names.append("SOON")
    if names:
        raise InputError(f"{record.file}: holds {names[0]} {content}, a format that is not read; {read}")
