"""`linkr up` as a subprocess, on free loopback ports."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def run_server(workspace, port_options=None):
    """Yield the process, with the URLs that it printed as its attributes `link` and `dagster`."""
    with socket.create_server(("127.0.0.1", 0)) as web_socket, socket.create_server(("127.0.0.1", 0)) as dagster_socket:
        port_options = port_options or [
            "--port",
            str(web_socket.getsockname()[1]),
            "--dagster-port",
            str(dagster_socket.getsockname()[1]),
        ]
    command = [sys.executable, "-m", "linkr_dagster", "up", "-w", workspace.root, *port_options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=os.environ | {"PATH": os.defpath}, text=True, **pipes) as process:
        try:
            process.link, process.dagster = (re.search(r"http://\S+", process.stdout.readline())[0] for _ in range(2))
            process.port_options = port_options
            yield process
        finally:
            process.terminate()
