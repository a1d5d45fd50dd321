"""Adding and removing users, together with the state that is stored under a user's name outside the catalog."""

from linkr_dagster.store.accounts import User
from linkr_dagster.store.config_drafts import ConfigDraftFiles
from linkr_dagster.store.store import Store


def add_account(store: Store, user: User, password: str) -> User:
    """Create `user` without drafts. Earlier releases retained the drafts of a removed user of the same name."""
    new_user = store.accounts.add_user(user, password)
    ConfigDraftFiles(store, new_user.name).delete_all_drafts()
    return new_user


def remove_account(store: Store, name: str) -> None:
    store.accounts.remove_user(name)
    ConfigDraftFiles(store, name).delete_all_drafts()
