"""The settings of a new secure run."""

from collections.abc import Sequence

from msgspec.structs import asdict

from shared.errors import InputError
from shared.privacy.accounting import gives_privacy, require_accounting
from shared.privacy.keyholder_file import KeyHolderFile
from shared.settings.choices import changed
from shared.settings.schema import PrivacySettings, Settings


def with_keyholders(settings: Settings, keyholders: Sequence[KeyHolderFile]) -> Settings:
    """Returns the settings with these key holders, and with protection raised to the floor of each."""
    if not keyholders:
        return settings
    for keyholder in keyholders:
        floor, ours = asdict(keyholder.floor), asdict(settings.privacy)
        settings = changed(settings, {f"privacy.{key}": max(ours[key], floor[key]) for key in floor})
    enough = max(settings.federation.min_clients, settings.privacy.min_senders)
    keys = sorted({keyholder.key for keyholder in keyholders})
    return changed(settings, {"privacy.keyholders": keys, "federation.min_clients": enough})


def check_privacy(settings: Settings) -> None:
    privacy, cohort = settings.privacy, settings.federation.per_round
    if not privacy.keyholders and privacy != PrivacySettings():
        raise InputError(
            "the privacy.* settings protect nothing without a key holder; "
            "give `coordinator init --keyholder` or `simulate --secure`"
        )
    if gives_privacy(privacy.noise):
        require_accounting()
    if privacy.keyholders and cohort < privacy.min_senders:
        raise InputError(
            f"a secure sum needs {privacy.min_senders} robots (privacy.min_senders), "
            f"but federation.per_round is {cohort}"
        )
