"""Small archives in the layouts of VOC, SBD and ScribbleSup, and a loopback server for them.

files = build_archives(Ids.small())
trust(monkeypatch, files)
with serve(files) as server:
    provide(DataSettings(source="voc", mirror=server.url), archives, unpacked)
"""

import hashlib
import io
import tarfile
import threading
import zipfile
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image
from scipy.io import savemat

from thriftseg.data.archives import ARCHIVES
from thriftseg.formats.labels import VOID, default_colour

PALETTE = [value for number in range(256) for value in default_colour(number)]


@dataclass(frozen=True)
class Ids:
    """The image names in each archive. As in VOC, `2007_<id>` is the same file as VOC 2007's `<id>`."""

    train: list
    val: list
    sbd: list
    unlabelled: list
    login_only: list
    train_2007: list
    val_2007: list
    test_2007: list
    unlabelled_2007: list

    @classmethod
    def small(cls, count=6):
        """`count` images in each list. Besides, VOC 2012's train and val each hold one VOC 2007 test image."""

        def names(prefix, start):
            return [f"{prefix}{start * 10_000 + number:06d}" for number in range(count)]

        test_2007 = names("", 3)
        train, val = [f"2007_{test_2007[0]}", *names("2008_", 1)], [f"2007_{test_2007[1]}", *names("2008_", 2)]
        return cls(
            train=train,
            val=val,
            sbd=[*names("2009_", 1), train[-1], val[-1]],
            unlabelled=names("2011_", 1),
            login_only=names("2012_", 1),
            train_2007=names("", 1),
            val_2007=names("", 2),
            test_2007=test_2007,
            unlabelled_2007=names("", 4),
        )


def _key(name):
    return zlib.crc32(name.removeprefix("2007_").encode())


def _encoded(picture, kind):
    buffer = io.BytesIO()
    picture.save(buffer, kind)
    return buffer.getvalue()


def jpeg(name, size):
    """Noise, fine enough that no two names look like near-duplicates."""
    blocks = np.random.default_rng(_key(name)).integers(0, 256, (24, 24, 3), np.uint8)
    return _encoded(Image.fromarray(blocks).resize(size[::-1], Image.Resampling.BILINEAR), "JPEG")


def object_class(name):
    return 1 + _key(name) % 20


def mask(name, size, void=True):
    """Background on the left and an object on the right. VOC's masks have void between them, SBD's don't."""
    pixels = np.zeros(size, np.uint8)
    pixels[:, size[1] // 2 :] = object_class(name)
    if void:
        pixels[:, size[1] // 2] = VOID
    return pixels


def scribbles(name, size):
    pixels = np.full(size, VOID, np.uint8)
    pixels[2:-2, 2:5], pixels[2:-2, -5:-2] = 0, object_class(name)
    return pixels


def png(pixels, palette=True):
    picture = Image.fromarray(pixels)
    if palette:
        picture.putpalette(PALETTE)
    return _encoded(picture, "PNG")


def mat(pixels):
    buffer = io.BytesIO()
    fields = {"Boundaries": np.zeros((20, 1)), "Segmentation": pixels, "CategoriesPresent": np.unique(pixels)[1:]}
    savemat(buffer, {"GTcls": fields}, do_compression=True)
    return buffer.getvalue()


def scribble_xml(size, strokes):
    """`strokes` is a list of (tag, [(x, y), ...])."""
    polygons = "".join(
        f"<polygon><tag>{tag}</tag>{''.join(f'<point><X>{x}</X><Y>{y}</Y></point>' for x, y in points)}</polygon>"
        for tag, points in strokes
    )
    return f"<annotation><size><width>{size[1]}</width><height>{size[0]}</height></size>{polygons}</annotation>"


def _lines(names):
    return "".join(f"{name}\n" for name in names).encode()


def year_members(year, lists, others, size, masks=True):
    base = f"VOCdevkit/VOC{year}"
    listed = [name for names in lists.values() for name in names]
    members = {f"{base}/ImageSets/Segmentation/{split}.txt": _lines(names) for split, names in lists.items()}
    members |= {f"{base}/JPEGImages/{name}.jpg": jpeg(name, size) for name in {*listed, *others}}
    if masks:
        members |= {f"{base}/SegmentationClass/{name}.png": png(mask(name, size)) for name in listed}
    return members


def sbd_members(names, size):
    base = "benchmark_RELEASE/dataset"
    cut = 3 * len(names) // 4
    members = {f"{base}/train.txt": _lines(names[:cut]), f"{base}/val.txt": _lines(names[cut:])}
    members |= {f"{base}/img/{name}.jpg": jpeg(name, size) for name in names}
    return members | {f"{base}/cls/{name}.mat": mat(mask(name, size, void=False)) for name in names}


def as_tar(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in sorted(members.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def as_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


def build_archives(ids, size=(24, 32), keys=tuple(key for key in ARCHIVES if ARCHIVES[key].site)):
    """File name -> content, for `keys` of ARCHIVES: by default all that need no login. `size` is (height, width)."""
    lists_2007, lists_2012 = {"train": ids.train_2007, "val": ids.val_2007}, {"train": ids.train, "val": ids.val}
    builders = {
        "voc2007": lambda: as_tar(year_members(2007, lists_2007, ids.unlabelled_2007, size)),
        "voc2007-test": lambda: as_tar(year_members(2007, {"test": ids.test_2007}, [], size)),
        "voc2012": lambda: as_tar(year_members(2012, lists_2012, [*ids.sbd, *ids.unlabelled], size)),
        "voc2012-test": lambda: as_tar(year_members(2012, {"test": ids.login_only}, [], size, masks=False)),
        "sbd": lambda: as_tar(sbd_members(ids.sbd, size), "w:gz"),
        "scribblesup": lambda: as_zip(
            {
                f"pascal_2012_scribble/{name}.png": png(scribbles(name, size), palette=False)
                for name in sorted({*ids.train, *ids.val, *ids.sbd})
            }
        ),
    }
    return {ARCHIVES[key].file_name: builders[key]() for key in keys}


def trust(monkeypatch, files):
    """Puts the checksums of `files` in place of the published ones."""
    for key, archive in ARCHIVES.items():
        if archive.md5 and archive.file_name in files:
            monkeypatch.setitem(ARCHIVES, key, replace(archive, md5=hashlib.md5(files[archive.file_name]).hexdigest()))


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0].lstrip("/")
        server.requests.append((name, self.headers))
        if server.statuses or name not in server.files:
            self.send_error(server.statuses.pop(0) if server.statuses else 404)
            return
        content = server.files[name]
        tag = f'"{zlib.crc32(content)}"'
        ranged = server.ranges and "Range" in self.headers and self.headers.get("If-Range", tag) == tag
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if ranged else 0
        body = content[start:]
        self.send_response(200 if not ranged else 206 if body else 416)
        if ranged:
            span = f"{start}-{len(content) - 1}" if body else "*"
            self.send_header("Content-Range", f"bytes {span}/{len(content)}")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", tag)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[: server.drops.pop(0)] if server.drops else body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(files, ranges=True, drops=(), statuses=()):
    """Yields a server with `url` and `requests`, a list of (name, headers).

    The first requests are answered with the error `statuses`; the next are cut off after each of `drops` bytes.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.ranges, server.drops, server.statuses = dict(files), ranges, list(drops), list(statuses)
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
