"""The stylesheet, the script and the icon."""

from functools import cache
from hashlib import sha256
from importlib.resources import files

from fastapi import APIRouter, Request, Response

from linkr_dagster.web.access import PublicAccess

router = APIRouter()
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/static/linkr.{suffix}")
def get_static_file(_: PublicAccess, request: Request, suffix: str) -> Response:
    if suffix not in _MEDIA_TYPES:
        return Response(status_code=404)
    content, etag = _concat_static_files(suffix)
    if request.headers.get("if-none-match") == etag:
        return Response(status_code=304)
    return Response(content, media_type=_MEDIA_TYPES[suffix], headers={"ETag": etag})


@cache
def _concat_static_files(suffix: str) -> tuple[bytes, str]:
    """Return the concatenated files and their ETag. Report styles come first, so that the app's can extend them."""
    directories = files("linkr_dagster.reporting") / "templates", files("linkr_dagster.web") / "static"
    paths = (path for directory in directories for path in sorted(directory.iterdir(), key=lambda path: path.name))
    content = b"\n".join(path.read_bytes() for path in paths if path.name.endswith(f".{suffix}"))
    return content, f'"{sha256(content).hexdigest()[:16]}"'
