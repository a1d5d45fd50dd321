"""Large workbook downloads. Writing one is pure Python, so a subprocess does it to keep the server responsive."""

import io
import os
import subprocess
import sys
import threading

import polars as pl
from fastapi import Response

from linkr_dagster.errors import LinkrError
from linkr_dagster.web.pages import create_workbook_response

# Up to this cell count, starting a process costs more than writing the workbook.
CELLS_IN_PROCESS = 20_000
_writer_semaphore = threading.Semaphore(2)


def create_large_workbook_response(name: str, table: pl.DataFrame) -> Response:
    if table.height * table.width <= CELLS_IN_PROCESS:
        return create_workbook_response(name, table)
    with _writer_semaphore:
        table.write_ipc_stream(ipc_buffer := io.BytesIO())
        process = subprocess.run(
            [sys.executable, "-P", "-m", __name__], input=ipc_buffer.getvalue(), capture_output=True
        )
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LinkrError(t"the workbook could not be written: {cause or 'its process was stopped.'}")
    empty_response = create_workbook_response(name, table.clear())
    return Response(
        process.stdout, headers={key: empty_response.headers[key] for key in ("content-type", "content-disposition")}
    )


if __name__ == "__main__":
    if os.name == "posix":
        os.nice(10)
    try:
        sys.stdout.buffer.write(create_workbook_response("", pl.read_ipc_stream(sys.stdin.buffer.read())).body)
    except LinkrError as error:
        sys.exit(str(error))
