import io
import shutil
import tarfile

import pytest

from tests.voc_archives import Ids, as_tar, as_zip, build_archives, serve, trust, write_files
from thriftseg.data.archives import ARCHIVES, provide
from thriftseg.data.sources.voc import is_pascal_voc, read_pascal_voc
from thriftseg.errors import ThriftsegError
from thriftseg.settings.data import DataSettings

IDS = Ids.small(3)
FILES = build_archives(IDS)
LOGIN_ONLY = build_archives(IDS, keys=["voc2012-test"])
TRAIN_2007, TEST_2007, TRAIN_2012, _, SBD, SCRIBBLES = (archive.file_name for archive in ARCHIVES.values())


@pytest.fixture
def server(monkeypatch):
    trust(monkeypatch, FILES)
    with serve(FILES) as server:
        yield server


@pytest.fixture
def run(tmp_path, server):
    def run(protocol=None, **changes):
        settings = DataSettings(**{"source": "voc", "voc_protocol": protocol, "mirror": server.url, **changes})
        provide(settings, tmp_path / "archives", tmp_path / "unpacked")
        return settings

    return run


@pytest.fixture
def names(tmp_path, run):
    def names(protocol=None, **changes):
        return {sample.name for sample in read_pascal_voc(tmp_path / "unpacked", run(protocol, **changes)).samples}

    return names


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"protocol": "2007"}, [TRAIN_2007, TEST_2007]),
        ({}, [TRAIN_2012, TEST_2007]),
        ({"protocol": "2012-aug", "weak_labels": "scribblesup"}, [TRAIN_2012, SBD, SCRIBBLES]),
        ({"source": "my/devkit", "protocol": "2012-aug", "weak_labels": "scribblesup"}, [SCRIBBLES]),
        ({"source": "demo", "weak_labels": "scribbles"}, []),
    ],
)
def test_fetches_only_what_is_needed(run, server, changes, expected):
    run(**changes)
    assert [name for name, _ in server.requests] == expected


def test_each_protocol_sees_its_own_images_whatever_came_before(tmp_path, names):
    expected = {
        "2007": {*IDS.train_2007, *IDS.val_2007, *IDS.test_2007, *IDS.unlabelled_2007},
        "2012": {*IDS.train, *IDS.val, *IDS.sbd, *IDS.unlabelled, *IDS.test_2007},
        "2012-aug": {*IDS.train, *IDS.val, *IDS.sbd},
    }
    for protocol in [*expected, *expected]:
        assert names(protocol) == expected[protocol]
    assert is_pascal_voc(tmp_path / "unpacked")


def test_the_login_archive_counts_exactly_while_it_is_supplied(tmp_path, run, names):
    without = names()
    for _ in range(2):
        write_files(tmp_path / "archives", LOGIN_ONLY)
        assert names() == without | set(IDS.login_only)
        assert read_pascal_voc(tmp_path / "unpacked", run()).notes == []
        (tmp_path / "archives" / "VOC2012test.tar").unlink()
        assert names() == without


def test_unpacks_once_even_if_the_archives_are_then_deleted(tmp_path, run, server, capsys):
    run()
    assert "Unpacking" in capsys.readouterr().err
    run()
    shutil.rmtree(tmp_path / "archives")
    run()
    assert capsys.readouterr().err == ""
    assert len(server.requests) == 2


def test_archives_on_disk_are_used_and_checked(tmp_path, run, names, server):
    write_files(tmp_path / "archives", FILES | {TRAIN_2007: FILES[TRAIN_2007][:-1]})
    assert names("2012-aug") >= set(IDS.sbd)
    with pytest.raises(ThriftsegError, match=f"{TRAIN_2007}.*checksum"):
        run("2007")
    assert server.requests == []


@pytest.mark.parametrize("kind", ["folder", "file URL", "server"])
@pytest.mark.parametrize("attribute", ["file_name", "path"])
def test_mirrors_may_be_flat_or_like_the_publishers(tmp_path, names, server, kind, attribute):
    server.files = {
        getattr(archive, attribute): FILES[archive.file_name] for archive in ARCHIVES.values() if archive.site
    }
    folder = write_files(tmp_path / "a mirror", server.files)
    mirror = {"folder": str(folder), "file URL": folder.as_uri(), "server": server.url + "/"}[kind]
    assert names("2007", mirror=mirror) >= set(IDS.test_2007)


def test_a_mirror_folder_without_the_archive_says_where_to_get_it(tmp_path, run):
    with pytest.raises(ThriftsegError, match=f"{TRAIN_2012} is not in data.mirror.*https://"):
        run(mirror=str(tmp_path))


def test_a_kill_while_unpacking_is_recovered_from(tmp_path, run, names, monkeypatch):
    def kill(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(tarfile, "copyfileobj", kill)
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        run("2007")
    (leftover,) = (path for path in (tmp_path / "unpacked").iterdir() if path.is_dir())
    write_files(leftover, {"VOCdevkit/VOC2007/JPEGImages/999999.jpg": b"torn"})
    assert not is_pascal_voc(tmp_path / "unpacked")
    assert names("2007") == {*IDS.train_2007, *IDS.val_2007, *IDS.test_2007, *IDS.unlabelled_2007}
    assert not leftover.exists()


def test_a_replaced_archive_without_a_checksum_is_unpacked_again(tmp_path, run):
    run(source="demo", weak_labels="scribblesup")
    write_files(tmp_path / "archives", {SCRIBBLES: as_zip({"pascal_2012_scribble/new.png": b"1"})})
    run(source="demo", weak_labels="scribblesup")
    assert [path.name for path in (tmp_path / "unpacked").rglob("*.png")] == ["new.png"]


def tar_with_link(kind, target):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = kind, target
        tar.addfile(link)
    return buffer.getvalue()


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("kind", ["tar", "zip", "symbolic link", "hard link"])
def test_members_that_point_outside_stay_inside(tmp_path, run, kind, absolute):
    name = str(tmp_path / "escaped") if absolute else "../../escaped"
    files = {
        "tar": {"VOC2012test.tar": as_tar({name: b"1"})},
        "zip": {SCRIBBLES: as_zip({name: b"1"})},
        "symbolic link": {"VOC2012test.tar": tar_with_link(tarfile.SYMTYPE, name)},
        "hard link": {"VOC2012test.tar": tar_with_link(tarfile.LNKTYPE, name)},
    }
    write_files(tmp_path / "archives", files[kind])
    with pytest.raises(ThriftsegError, match=r"nothing was unpacked|has no folder"):
        run(weak_labels="scribblesup")
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (SCRIBBLES, FILES[SCRIBBLES][:-40], "damaged"),
        (SCRIBBLES, as_zip({"other/a.png": b"1"}), "has no folder"),
        ("VOC2012test.tar", LOGIN_ONLY["VOC2012test.tar"][:1700], "damaged"),
    ],
    ids=["cut zip", "other zip", "cut tar"],
)
def test_a_bad_archive_without_a_checksum_is_named_and_leaves_nothing(tmp_path, run, name, content, cause):
    write_files(tmp_path / "archives", {name: content})
    with pytest.raises(ThriftsegError, match=f"{name}: {cause}"):
        run(weak_labels="scribblesup")
    assert not [path for path in (tmp_path / "unpacked").glob(f"*{name[:-4]}*") if path.is_dir()]
