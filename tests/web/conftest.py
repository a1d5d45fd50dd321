import os
import shutil
import socket
import threading
import time
from functools import partial

import pytest
import uvicorn
from argon2 import PasswordHasher, profiles
from fastapi.testclient import TestClient

from linkr_dagster.store.accounts import User
from linkr_dagster.web.app import create_app
from linkr_dagster.web.server import ServerSettings

PASSWORD = "long enough to pass"


@pytest.fixture
def app(workspace, monkeypatch):
    # Still Argon2, but with parameters cheap enough for a test to create many users.
    hasher_factory = partial(PasswordHasher.from_parameters, profiles.CHEAPEST)
    monkeypatch.setattr("linkr_dagster.store.accounts.PasswordHasher", hasher_factory)
    application = create_app(workspace.root, ServerSettings())
    yield application
    application.state.server.store.engine.dispose()


@pytest.fixture
def client(app):
    """The one user of a workspace without accounts."""
    return TestClient(app, "http://127.0.0.1", headers={"Authorization": f"Bearer {app.state.server.serving.token}"})


@pytest.fixture
def create_client(app):
    """Return a factory that creates a user with `right` on the matcher `people`, and returns their client.

    Creating an account invalidates the token of `client`.
    """
    accounts = app.state.server.accounts

    def create_user_client(name, right=None, *, is_admin=False):
        if not accounts.has_users and not is_admin:
            accounts.add_user(User("first"), PASSWORD)
        accounts.add_user(User(name, is_admin), PASSWORD)
        if right:
            accounts.set_share("matcher", "people", name, right)
        return TestClient(
            app, "http://127.0.0.1", headers={"Authorization": f"Bearer {accounts.sign_in(name, PASSWORD)}"}
        )

    return create_user_client


@pytest.fixture(scope="session")
def browser(require):
    from playwright.sync_api import sync_playwright

    require(path := os.environ.get("CHROMIUM") or shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        offline_flags = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ]
        yield playwright.chromium.launch(executable_path=path, args=offline_flags)


@pytest.fixture
def empty_tab(browser):
    """A browser tab at laptop width, in which a script's error or a blocked resource fails the test."""
    context, errors = browser.new_context(viewport={"width": 1366, "height": 800}), []
    tab = context.new_page()
    tab.on("pageerror", lambda error: errors.append(str(error)))
    tab.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield tab
    context.close()
    assert not errors


@pytest.fixture
def tab(empty_tab, app):
    """Signed in to the app, which is served from this process. `tab.open(path)` goes to a page."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        while not server.started:
            time.sleep(0.01)
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        empty_tab.open = lambda path: empty_tab.goto(base_url + path)
        empty_tab.open(f"/login?token={app.state.server.serving.token}")
        yield empty_tab
        server.should_exit = server.force_exit = True
        thread.join()
