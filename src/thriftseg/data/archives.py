"""The public archives: which ones the settings need, where they come from, and their unpacking."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from thriftseg.errors import ThriftsegError
from thriftseg.runtime.console import Progress, say
from thriftseg.runtime.download import NotOnServer, fetch, held, verify
from thriftseg.settings.data import DataSettings


@dataclass(frozen=True)
class Archive:
    site: str | None
    """None where the download needs a login."""
    path: str
    md5: str | None
    holds: str
    """A folder that must be inside."""

    @property
    def file_name(self) -> str:
        return Path(self.path).name

    @property
    def folder_name(self) -> str:
        return Path(self.path).stem


_OXFORD = "https://thor.robots.ox.ac.uk/pascal/VOC"
_BERKELEY = "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/semantic_contours"
_WATERLOO = "http://cs.uwaterloo.ca/~m62tang/rloss"
_IMAGES_2007, _IMAGES_2012 = "VOCdevkit/VOC2007/JPEGImages", "VOCdevkit/VOC2012/JPEGImages"

ARCHIVES = {
    "voc2007": Archive(
        _OXFORD, "voc2007/VOCtrainval_06-Nov-2007.tar", "c52e279531787c972589f7e41ab4ae64", _IMAGES_2007
    ),
    "voc2007-test": Archive(
        _OXFORD, "voc2007/VOCtest_06-Nov-2007.tar", "b6e924de25625d8de591ea690078ad9f", _IMAGES_2007
    ),
    "voc2012": Archive(
        _OXFORD, "voc2012/VOCtrainval_11-May-2012.tar", "6cd6e144f989b92b3379bac3b3de84fd", _IMAGES_2012
    ),
    "voc2012-test": Archive(None, "VOC2012test.tar", None, _IMAGES_2012),
    "sbd": Archive(_BERKELEY, "benchmark.tgz", "82b4d87ceb2ed10f6038a1cba92111cb", "benchmark_RELEASE/dataset/cls"),
    "scribblesup": Archive(_WATERLOO, "pascal_2012_scribble.zip", None, "pascal_2012_scribble"),
}
_OF_PROTOCOL = {
    "2007": ("voc2007", "voc2007-test"),
    "2012": ("voc2012", "voc2007-test", "voc2012-test"),
    "2012-aug": ("voc2012", "sbd"),
}
_STAMP = ".unpacked-from"
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def needed(settings: DataSettings) -> list[Archive]:
    keys = _OF_PROTOCOL[settings.voc_protocol or "2012"] if settings.source == "voc" else ()
    return [ARCHIVES[key] for key in (*keys, *(["scribblesup"] if settings.weak_labels == "scribblesup" else []))]


def provide(settings: DataSettings, archives: Path, unpacked: Path) -> None:
    """Leaves each archive that the settings need in a folder of its own under `unpacked`."""
    for archive in needed(settings):
        try:
            unpacked.mkdir(parents=True, exist_ok=True)
            with held(unpacked / f".{archive.folder_name}.lock", f"work on {archive.file_name}"):
                _provide_one(archive, settings.mirror, archives, unpacked / archive.folder_name)
        except OSError as error:
            raise ThriftsegError(
                f"{archive.file_name} could not be unpacked into {unpacked}: {error.strerror or error}"
            ) from error


def _provide_one(archive: Archive, mirror: str | None, archives: Path, target: Path) -> None:
    mirror_folder = _as_folder(mirror)
    places = [archives / archive.file_name]
    if mirror_folder:
        places += [mirror_folder / archive.file_name, mirror_folder / archive.path]
    file = next((place for place in places if place.is_file()), None)

    if archive.site is None:
        # The supplied archive alone decides whether its images count. They are set aside, as they may be the last copy.
        aside = target.with_name(f".{target.name}.unused")
        here, there = (aside, target) if file else (target, aside)
        if here.exists() and not there.exists():
            here.rename(there)
        if file is None:
            return
    stamp = target / _STAMP
    if stamp.is_file() and (file is None or stamp.read_text(encoding="utf-8") == _identity(archive, file)):
        return
    if file:
        verify(file, archive.md5)
    elif mirror_folder:
        raise ThriftsegError(
            f"{archive.file_name} is not in data.mirror ({mirror_folder}). "
            f"Get it from {archive.site}/{archive.path} and save it there or in {archives}"
        )
    else:
        file = places[0]
        _fetch_archive(archive, mirror, file)
    _unpack(archive, file, target)


def _as_folder(mirror: str | None) -> Path | None:
    if mirror and mirror.startswith("file://"):
        return Path(unquote(urlsplit(mirror).path))
    return Path(mirror).expanduser() if mirror and "://" not in mirror else None


def _fetch_archive(archive: Archive, mirror: str | None, file: Path) -> None:
    """A mirror may hold the files side by side, or in the publisher's subfolders."""
    base, mark, query = (mirror or archive.site or "").partition("?")
    url, by_name = (f"{base.rstrip('/')}/{path}{mark}{query}" for path in (archive.path, archive.file_name))
    if mirror and by_name != url:
        with suppress(NotOnServer):
            return fetch(by_name, file, archive.md5)
    fetch(url, file, archive.md5)


def _identity(archive: Archive, file: Path) -> str:
    return archive.md5 or f"{file.stat().st_size} bytes, written at {file.stat().st_mtime_ns}"


def _unpack(archive: Archive, file: Path, target: Path) -> None:
    """Fills a hidden folder and renames it, so that `target` is never partial."""
    staging, replaced = (target.with_name(f".{target.name}.{state}") for state in ("partial", "replaced"))
    for leftover in (staging, replaced):
        shutil.rmtree(leftover, ignore_errors=True)
    say(f"Unpacking {file.name}")
    try:
        _extract(file, staging)
        if not (staging / archive.holds).is_dir():
            raise ThriftsegError(f"{file}: has no folder {archive.holds}, so it is not the archive of that name")
        (staging / _STAMP).write_text(_identity(archive, file), encoding="utf-8")
        if target.exists():
            target.rename(replaced)
        staging.rename(target)
    except tarfile.FilterError as error:
        raise ThriftsegError(f"{file}: nothing was unpacked, since {error}") from error
    except _DAMAGED as error:
        raise ThriftsegError(f"{file}: damaged archive. Replace it, or delete it and run again.") from error
    finally:
        for leftover in (staging, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


def _extract(file: Path, folder: Path) -> None:
    """Both libraries keep a name inside the folder. No link is ever made, so none can lead outside."""
    with file.open("rb") as raw, Progress(f"Unpacking {file.name}", file.stat().st_size) as progress:
        if file.suffix == ".zip":
            return zipfile.ZipFile(raw).extractall(folder)
        with tarfile.open(fileobj=raw) as tar:
            for member in tar:
                if tarfile.data_filter(member, str(folder)).isfile():
                    tar.extract(member, folder, filter="data")
                progress.advance(raw.tell() - progress.done)
