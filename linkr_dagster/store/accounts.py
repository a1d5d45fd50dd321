"""Users, their sessions, and their rights to configurations."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, get_args

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import BaseModel, ConfigDict

from linkr_dagster.config.base import stored_as
from linkr_dagster.errors import LinkrError, describe_unknown_name
from linkr_dagster.store.schema import preferences, sessions, shares, users
from linkr_dagster.store.serialization import STORED_MODEL_CONFIG

# Each right includes those before it.
Right = Literal["view", "steward", "edit", "own"]
RIGHTS: tuple[Right, ...] = get_args(Right)
SESSION_SECONDS = 14 * 24 * 3600
MIN_PASSWORD_LENGTH = 10
# Prefixes the holder of a removed user's ownership. No user name starts with it, so a new account inherits nothing.
_REMOVED_PREFIX = "-"
_NAME_PATTERN = re.compile(r"\w[\w.@-]{0,99}")
_GROUP_PATTERN = re.compile(r"\w[\w .@-]{0,99}")


@dataclass(frozen=True)
class User:
    name: str
    is_admin: bool = False
    groups: Sequence[str] = ()


@dataclass(frozen=True)
class Owner:
    # None if the account was removed. Such an owner holds no rights except to what they owned.
    name: str | None
    rights: dict[tuple[str, str], Right]

    def has_right(self, right: Right, kind: str, name: str) -> bool:
        return includes_right(self.rights.get((kind, name)), right)


def includes_right(granted_right: Right | None, right: Right) -> bool:
    return granted_right is not None and RIGHTS.index(granted_right) >= RIGHTS.index(right)


class Preferences(BaseModel):
    """How one user displays one configuration. Only the fields that were set are stored."""

    model_config = STORED_MODEL_CONFIG | ConfigDict(extra="forbid", frozen=True)

    is_pinned: Annotated[bool, stored_as("pinned")] = False
    is_hidden: Annotated[bool, stored_as("hidden")] = False
    # The entity table's column settings. None selects the defaults.
    table_columns: Annotated[list[dict[str, Any]] | None, stored_as("table")] = None


class AccountRepository:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def list_users(self) -> list[User]:
        return [User(*row) for row in self._fetch_rows(_SELECT_USERS.order_by(users.c.name))]

    @property
    def has_users(self) -> bool:
        return bool(self._fetch_rows(_SELECT_USERS.limit(1)))

    def get_user(self, name: str) -> User:
        for row in self._fetch_rows(_SELECT_USERS.where(users.c.name == name)):
            return User(*row)
        raise LinkrError(describe_unknown_name("user", name, [user.name for user in self.list_users()]))

    def get_account_id(self, name: str) -> str:
        """Return a value that differs between two accounts of one `name`. It also changes with the password."""
        hash_rows = self._fetch_rows(sa.select(users.c.password_hash).filter_by(name=name))
        return _hash_token(hash_rows[0][0]) if hash_rows else name

    def add_user(self, user: User, password: str) -> User:
        """Create a user. The first one is always an administrator, so that one exists."""
        existing_users = self.list_users()
        if user.name.casefold() in {existing_user.name.casefold() for existing_user in existing_users}:
            raise LinkrError(t"there is already a user named {user.name!r}.")
        user = User(user.name, user.is_admin or not existing_users, user.groups)
        self._execute_statements(users.insert().values(**_validate_user(user), password_hash=_hash_password(password)))
        return user

    def update_user(self, user: User, password: str | None = None) -> None:
        """Update `user`. A new `password` deletes the user's sessions."""
        if self.get_user(user.name).is_admin and not user.is_admin:
            self._require_other_admin(user.name)
        changes = _validate_user(user) | ({} if password is None else {"password_hash": _hash_password(password)})
        session_deletions = [] if password is None else [sessions.delete().filter_by(user=user.name)]
        self._execute_statements(users.update().filter_by(name=user.name).values(**changes), *session_deletions)

    def remove_user(self, name: str) -> None:
        """Delete a user. Their configurations pass to the administrators, and the audit trail retains `name`."""
        is_admin = self.get_user(name).is_admin
        if is_admin and len(self.list_users()) > 1:
            self._require_other_admin(name)
        # Without any owner, a configuration would go on reading what was shared with this user.
        # The random suffix keeps two removed users of one name from pooling their rights.
        tombstone = f"{_REMOVED_PREFIX}{name}:{secrets.token_hex(4)}"
        tombstones = [] if is_admin else [shares.update().filter_by(holder=name, right="own").values(holder=tombstone)]
        deletions = (table.delete().filter_by(user=name) for table in (sessions, preferences))
        self._execute_statements(
            *deletions, *tombstones, shares.delete().filter_by(holder=name), users.delete().filter_by(name=name)
        )

    def sign_in(self, name: str, password: str) -> str | None:
        """Return a new session token, or None. Rejecting an unknown `name` takes as long as a wrong `password`."""
        hash_rows = (
            self._fetch_rows(sa.select(users.c.password_hash).filter_by(name=name))
            if _NAME_PATTERN.fullmatch(name)
            else []
        )
        try:
            PasswordHasher().verify(hash_rows[0][0] if hash_rows else _get_dummy_hash(), password)
        except VerificationError:
            return None
        token, now = secrets.token_urlsafe(32), time.time()
        insert = sessions.insert().values(digest=_hash_token(token), user=name, expires_at=now + SESSION_SECONDS)
        self._execute_statements(sessions.delete().where(sessions.c.expires_at < now), insert)
        return token

    def get_session_user(self, token: str) -> User | None:
        is_valid_session = sa.and_(sessions.c.digest == _hash_token(token), sessions.c.expires_at > time.time())
        return next(
            (
                User(*row)
                for row in self._fetch_rows(
                    _SELECT_USERS.join(sessions, sessions.c.user == users.c.name).where(is_valid_session)
                )
            ),
            None,
        )

    def sign_out(self, token: str) -> None:
        self._execute_statements(sessions.delete().filter_by(digest=_hash_token(token)))

    def get_rights(self, user: User) -> dict[tuple[str, str], Right]:
        """The highest right that the user holds to each configuration, by its kind and name."""
        principals = [user.name, *(f"@{group}" for group in user.groups)]
        rows = self._fetch_rows(
            sa.select(shares.c.kind, shares.c.name, shares.c.right).where(shares.c.holder.in_(principals))
        )
        return {(kind, name): right for kind, name, right in sorted(rows, key=lambda row: RIGHTS.index(row[2]))}

    def get_restricted_owners(self) -> dict[tuple[str, str], Owner]:
        """Return the owner of each configuration, by its kind and name, unless that is an administrator."""
        rows = self._fetch_rows(sa.select(shares.c.kind, shares.c.name, shares.c.holder).filter_by(right="own"))
        users_by_name, owners = {user.name: user for user in self.list_users()}, {}
        for holder in {holder for _, _, holder in rows} if users_by_name else ():
            user = users_by_name.get(holder, User(holder))
            if not user.is_admin:
                owners[holder] = Owner(holder if holder in users_by_name else None, self.get_rights(user))
        return {(kind, name): owners[holder] for kind, name, holder in rows if holder in owners}

    def get_shares(self, kind: str, name: str) -> dict[str, Right]:
        query = sa.select(shares.c.holder, shares.c.right).filter_by(kind=kind, name=name).order_by(shares.c.holder)
        return {holder: right for holder, right in self._fetch_rows(query) if not holder.startswith(_REMOVED_PREFIX)}

    def set_share(self, kind: str, name: str, holder: str, right: Right | None) -> None:
        """Set or, with None, withdraw the right of a user or of an @group."""
        known_principals = {
            principal
            for user in self.list_users()
            for principal in (user.name, *(f"@{group}" for group in user.groups))
        }
        if (right or holder.startswith(_REMOVED_PREFIX)) and holder not in known_principals:
            raise LinkrError(describe_unknown_name("user or @group", holder, sorted(known_principals)))
        primary_key = {"kind": kind, "name": name, "holder": holder}
        self._execute_statements(
            shares.delete().filter_by(**primary_key),
            *([shares.insert().values(**primary_key, right=right)] if right else []),
        )

    def claim_ownership(self, kind: str, name: str, user: User) -> None:
        """Make `user` the sole owner of a new configuration, discarding the shares of an earlier one named `name`."""
        self.delete_config_entries(kind, name)
        if self.has_users:
            self.set_share(kind, name, user.name, "own")

    def assign_owner(self, kind: str, name: str, new_owner: str) -> None:
        """Make `new_owner` the sole owner. The previous owner retains the right to edit."""
        self.get_user(new_owner)
        tombstone_deletion = (
            shares.delete().filter_by(kind=kind, name=name).where(shares.c.holder.startswith(_REMOVED_PREFIX))
        )
        demotion = shares.update().filter_by(kind=kind, name=name, right="own").values(right="edit")
        primary_key = {"kind": kind, "name": name, "holder": new_owner}
        self._execute_statements(
            tombstone_deletion,
            demotion,
            shares.delete().filter_by(**primary_key),
            shares.insert().values(**primary_key, right="own"),
        )

    def copy_config_entries(self, kind: str, name: str, new_name: str) -> None:
        """Replace the shares and preferences of `new_name` with copies of those of `name`."""
        for table in (shares, preferences):
            values = [sa.literal(new_name) if column.name == "name" else column for column in table.c]
            insert = table.insert().from_select(
                list(table.c), sa.select(*values).where(table.c.kind == kind, table.c.name == name)
            )
            self._execute_statements(table.delete().filter_by(kind=kind, name=new_name), insert)

    def delete_config_entries(self, kind: str, name: str) -> None:
        self._execute_statements(*(table.delete().filter_by(kind=kind, name=name) for table in (shares, preferences)))

    def get_preferences(self, user: User) -> dict[tuple[str, str], dict[str, Any]]:
        query = sa.select(preferences.c.kind, preferences.c.name, preferences.c.choices).filter_by(user=user.name)
        return {(kind, name): choices for kind, name, choices in self._fetch_rows(query)}

    def update_preferences(self, user: User, kind: str, name: str, **changes: Any) -> None:
        primary_key = {"user": user.name, "kind": kind, "name": name}
        updated = Preferences.model_validate(self.get_preferences(user).get((kind, name), {}) | changes)
        choices = updated.model_dump(exclude_unset=True)
        self._execute_statements(
            preferences.delete().filter_by(**primary_key), preferences.insert().values(**primary_key, choices=choices)
        )

    def _require_other_admin(self, user_name: str) -> None:
        if not any(user.is_admin and user.name != user_name for user in self.list_users()):
            raise LinkrError(t"{user_name} is the only administrator. Make another one first.")

    def _fetch_rows(self, query: sa.Select[Any]) -> Sequence[sa.Row[Any]]:
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def _execute_statements(self, *statements: sa.Executable) -> None:
        with self._engine.begin() as connection:
            for statement in statements:
                connection.execute(statement)


_SELECT_USERS = sa.select(users.c.name, users.c.is_admin, users.c.groups)


def normalize_principal(name: str) -> str:
    """Trim a user's or a group's `name`, and collapse its inner whitespace, which pages do not display."""
    return " ".join(name.split())


def _validate_user(user: User) -> dict[str, Any]:
    if not _NAME_PATTERN.fullmatch(user.name):
        raise LinkrError(
            t"the name {user.name!r} may hold only letters, digits and _ . @ -, and starts with none of the last."
        )
    groups = sorted({normalize_principal(group.strip().removeprefix("@")) for group in user.groups})
    for group in groups:
        if not _GROUP_PATTERN.fullmatch(group):
            raise LinkrError(
                t"the group name {group!r} may hold only letters, digits, spaces and _ . @ -, "
                t"and starts with a letter, a digit or _."
            )
    return {"name": user.name, "is_admin": user.is_admin, "groups": groups}


def _hash_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise LinkrError(t"a password needs at least {MIN_PASSWORD_LENGTH} characters.")
    return PasswordHasher().hash(password)


@cache
def _get_dummy_hash() -> str:
    return _hash_password(secrets.token_urlsafe())


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
