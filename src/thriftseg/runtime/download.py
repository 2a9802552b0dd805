"""Fetches one file, so that it is either whole under its name or not there."""

import hashlib
import re
import time
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from filelock import FileLock, Timeout

from thriftseg.errors import ThriftsegError
from thriftseg.runtime.console import Progress, byte_size, say

RETRY_PAUSES = (0.5, 2.0, 5.0, 15.0)
"""Seconds before each further try. The count starts again whenever a try gets further than any before it."""
_TIMEOUT = 60
_CHUNK = 1 << 16
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--|\?xml)", re.IGNORECASE)


class NotOnServer(ThriftsegError):
    """The server answered that it has no such file."""


class _Interrupted(Exception):
    """Worth another try."""


class _Failed(Exception):
    """Another try would end the same way."""


class _Missing(_Failed):
    pass


def fetch(url: str, destination: Path, md5: str | None = None) -> None:
    """Downloads `url` unless `destination` is there already. A file that was there is checked, and never replaced."""
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with held(destination.with_name(f".{destination.name}.lock"), f"download of {destination.name}"):
            if destination.exists():
                verify(destination, md5)
            else:
                _download(url, destination, md5)
    except (_Failed, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        # Not chained: the messages of requests' errors hold the URL's credentials.
        raise (NotOnServer if isinstance(error, _Missing) else ThriftsegError)(
            f"Could not download {public_url(url)}: {cause}. "
            f"Run again, or get the file by hand and save it as {destination.absolute()}"
        ) from None


def verify(path: Path, md5: str | None) -> None:
    if fault := _fault(path, md5):
        raise ThriftsegError(f"{path}: {fault}. Replace it with a good copy, or delete it and run again.")


def public_url(url: str) -> str:
    """Without the user, password and query, any of which may be a secret."""
    address, _, query = url.partition("?")
    if "@" in query:  # the question mark may be inside a password
        return "the given address"
    return re.sub(r"^(\w+://)?.*@", r"\1", address, flags=re.DOTALL)


def held(path: Path, work: str) -> FileLock:
    """A lock to enter, which first says so if another process has it."""
    lock = FileLock(path)
    try:
        with lock.acquire(blocking=False):
            pass
    except Timeout:
        say(f"Waiting for another process's {work}")
    return lock


def _fault(path: Path, md5: str | None) -> str | None:
    with path.open("rb") as file:
        start = file.read(1024)
        if not start:
            return "the file is empty"
        if _HTML.match(start):
            return "it is a web page (an error or a login), not the file"
        if md5 is None:
            return None
        file.seek(0)
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return None if found == md5.lower() else f"its md5 checksum is {found}, not {md5}"


def _download(url: str, destination: Path, md5: str | None) -> None:
    partial = destination.with_name(f"{destination.name}.part")
    version = destination.with_name(f"{destination.name}.part.version")
    if md5 is None and not version.exists():
        partial.unlink(missing_ok=True)  # nothing could tell whether these bytes belong to this file
    inherited = _size(partial) > 0
    _transfer_with_retries(url, partial, version)
    fault = _fault(partial, md5)
    if fault and inherited:
        partial.unlink()
        _transfer_with_retries(url, partial, version)
        fault = _fault(partial, md5)
    version.unlink(missing_ok=True)
    if fault:
        partial.unlink()
        raise _Failed(fault)
    partial.replace(destination)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _transfer_with_retries(url: str, partial: Path, version: Path) -> None:
    furthest, failures = _size(partial), 0
    while True:
        try:
            return _transfer(url, partial, version)
        except requests.exceptions.SSLError:
            cause = "no secure connection could be made"
        except (requests.ConnectionError, requests.Timeout):
            cause = "the server could not be reached"
        except (requests.RequestException, ValueError) as error:
            raise _Failed(f"the address is not usable ({type(error).__name__})") from None
        except urllib3.exceptions.HTTPError:
            cause = "the connection was dropped"
        except _Interrupted as error:
            cause = str(error)
        if _size(partial) > furthest:
            furthest, failures = _size(partial), 0
        if failures == len(RETRY_PAUSES):
            raise _Failed(cause)
        say(f"{partial.stem}: {cause}; trying again")
        time.sleep(RETRY_PAUSES[failures])
        failures += 1


def _transfer(url: str, partial: Path, version: Path) -> None:
    """One request, for the bytes that `partial` lacks. `version` holds the server's tag for the bytes it has."""
    have = _size(partial)
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
        if version.exists():
            headers["If-Range"] = version.read_text(encoding="utf-8")
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        status, span = response.status_code, response.headers.get("Content-Range", "")
        resumed = status == HTTPStatus.PARTIAL_CONTENT
        if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and span == f"bytes */{have}":
            return
        if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or (resumed and not span.startswith(f"bytes {have}-")):
            partial.unlink(missing_ok=True)
            raise _Interrupted("the server could not resume")
        if status == HTTPStatus.NOT_FOUND:
            raise _Missing("the server has no such file (status 404)")
        if not response.ok:
            passing = status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
            raise (_Interrupted if passing else _Failed)(f"the server answered with status {status}")

        # Looked at before anything is written, so that an error page costs no partial download.
        first = response.raw.read(1024)
        if not resumed:
            if _HTML.match(first):
                raise _Failed("the server sent a web page (an error or a login), not the file")
            have = 0
            partial.unlink(missing_ok=True)
            version.unlink(missing_ok=True)
            if tag := response.headers.get("Last-Modified") or response.headers.get("ETag"):
                version.write_text(tag, encoding="utf-8")
        length = span.rpartition("/")[2] if resumed else response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else 0
        size = f" ({byte_size(total - have)})" if total - have >= 1e6 else ""
        say(f"{'Resuming' if have else 'Downloading'} {public_url(url)}{size}")
        with partial.open("ab") as file, Progress(partial.stem, total, have, silent=not total) as progress:
            progress.advance(file.write(first))
            for chunk in response.raw.stream(_CHUNK, decode_content=False):
                progress.advance(file.write(chunk))
    if _size(partial) < total:
        raise _Interrupted("the server sent only a part")
