"""The accounts in the form that Mosquitto reads."""

from coordinator.access.accounts import Accounts


def password_file(accounts: Accounts) -> str:
    return "".join(f"{user}:{account.password_hash}\n" for user, account in accounts.by_username().items())


def acl_file(accounts: Accounts) -> str:
    lines = ["# Written by `edgenavi coordinator enroll` and `revoke`, which undo any edit."]
    for username, account in accounts.by_username().items():
        lines += ["", f"user {username}"]
        lines += [f"topic read {topic}" for topic in account.reads]
        lines += [f"topic write {topic}" for topic in account.writes]
    return "\n".join(lines) + "\n"
