import base64
import hashlib
import random
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.voc_archives import serve
from thriftseg.errors import ThriftsegError
from thriftseg.runtime import download
from thriftseg.runtime.download import fetch, public_url

CONTENT = random.Random(0).randbytes(300_000)
MD5 = hashlib.md5(CONTENT).hexdigest()
FILES = {"file.bin": CONTENT}
PAGE = b"\n<!DOCTYPE html><html><body>Please log in</body></html>"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(download, "RETRY_PAUSES", (0, 0))


@pytest.fixture
def target(tmp_path):
    return tmp_path / "é x" / "file.bin"


def starts(server):
    return [int(headers.get("Range", "bytes=0-")[6:-1]) for _, headers in server.requests]


def interrupt(server, target, md5):
    server.drops = [100_000, 0, 0]
    with pytest.raises(ThriftsegError, match="dropped") as error:
        fetch(f"{server.url}/file.bin", target, md5)
    assert str(target) in str(error.value)
    assert not target.exists()
    server.requests.clear()


def test_downloads_once_and_leaves_nothing_else(target):
    with serve(FILES) as server:
        for _ in range(2):
            fetch(f"{server.url}/file.bin", target, MD5)
    assert target.read_bytes() == CONTENT
    assert len(server.requests) == 1
    assert list(target.parent.glob("file*")) == [target]


@pytest.mark.parametrize("md5", [MD5, None])
def test_keeps_resuming_while_it_gets_further(target, md5):
    with serve(FILES, drops=[50_000] * 5) as server:
        fetch(f"{server.url}/file.bin", target, md5)
    assert target.read_bytes() == CONTENT
    assert starts(server) == list(range(0, 300_000, 50_000))


@pytest.mark.parametrize("md5", [MD5, None])
def test_a_later_call_resumes(target, md5):
    with serve(FILES) as server:
        interrupt(server, target, md5)
        fetch(f"{server.url}/file.bin", target, md5)
    assert target.read_bytes() == CONTENT
    assert starts(server) == [100_000]


def test_a_file_that_changed_on_the_server_is_not_spliced(target):
    with serve(FILES) as server:
        interrupt(server, target, None)
        server.files["file.bin"] = CONTENT[::-1]
        fetch(f"{server.url}/file.bin", target)
    assert target.read_bytes() == CONTENT[::-1]


def test_starts_again_without_range_support(target):
    with serve(FILES, ranges=False, drops=[100_000]) as server:
        fetch(f"{server.url}/file.bin", target)
    assert target.read_bytes() == CONTENT


def test_gives_up_when_no_try_gets_further(target):
    with serve(FILES, ranges=False, drops=[100_000] * 50) as server, pytest.raises(ThriftsegError, match="dropped"):
        fetch(f"{server.url}/file.bin", target)
    assert len(server.requests) == 3


@pytest.mark.parametrize("left", [CONTENT, b"other bytes", CONTENT + b"more"], ids=["whole", "wrong", "too long"])
def test_recovers_from_any_partial_file(target, left):
    target.parent.mkdir()
    target.with_name("file.bin.part").write_bytes(left)
    with serve(FILES) as server:
        fetch(f"{server.url}/file.bin", target, MD5)
    assert target.read_bytes() == CONTENT


def test_retries_a_busy_server_but_not_a_refusal(target):
    with serve(FILES, statuses=[503, 403]) as server, pytest.raises(ThriftsegError, match="403"):
        fetch(f"{server.url}/file.bin", target)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("content", "md5", "cause"),
    [(CONTENT[1:], MD5, "checksum"), (PAGE, None, "web page"), (b"", None, "empty")],
    ids=["checksum", "page", "empty"],
)
def test_a_bad_file_is_not_kept(target, content, md5, cause):
    with serve({"file.bin": content}) as server, pytest.raises(ThriftsegError, match=cause) as error:
        fetch(f"{server.url}/file.bin", target, md5)
    assert str(target) in str(error.value)
    assert not list(target.parent.glob("file*"))


def test_an_error_page_costs_no_partial_download(target):
    with serve(FILES) as server:
        interrupt(server, target, MD5)
        server.files["file.bin"] = PAGE
        with pytest.raises(ThriftsegError, match="web page"):
            fetch(f"{server.url}/file.bin", target, MD5)
    assert target.with_name("file.bin.part").read_bytes() == CONTENT[:100_000]


def test_the_users_own_bad_file_is_named_and_kept(target):
    target.parent.mkdir()
    target.write_bytes(b"mine")
    with serve(FILES) as server, pytest.raises(ThriftsegError, match="checksum"):
        fetch(f"{server.url}/file.bin", target, MD5)
    assert target.read_bytes() == b"mine"


@pytest.mark.parametrize("trouble", [{"statuses": [401]}, {"drops": [2000, 0, 0]}])
def test_credentials_reach_the_server_and_no_message(target, capsys, trouble):
    with serve(FILES, **trouble) as server:
        url = server.url.replace("//", "//ann:hunter2@") + "/file.bin?token=hunter3"
        with pytest.raises(ThriftsegError) as error:
            fetch(url, target)
    shown = "".join(traceback.format_exception(error.value)) + capsys.readouterr().err
    assert f"{server.url}/file.bin" in shown
    assert "hunter" not in shown
    assert server.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(b"ann:hunter2").decode()


def test_calls_at_once_download_once(target):
    with serve(FILES) as server, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: fetch(f"{server.url}/file.bin", target, MD5), range(3)))
    assert target.read_bytes() == CONTENT
    assert len(server.requests) == 1


@pytest.mark.parametrize("url", ["http://ann:se/c@ret@host/f", "http://ann:sec?ret@host/f", "http://host/f?t=sec@ret"])
def test_unescaped_secrets_are_hidden_too(url):
    assert not any(part in public_url(url) for part in ("ann", "sec", "ret"))
