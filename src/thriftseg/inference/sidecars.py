"""Geography that lies beside an image: a world file, and a coordinate system in a .prj or in GDAL's .aux.xml."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from thriftseg.data.images import stored_size
from thriftseg.data.tiff import file_and_page
from thriftseg.errors import ThriftsegError
from thriftseg.formats.tables import read_text
from thriftseg.runtime.files import replacing

GEOGRAPHY_TAGS = "SRS", "GeoTransform", "GCPList"
"""The rest of an .aux.xml is about the image's bands, and would hide the mask's colours."""


class Sidecars(NamedTuple):
    world: Path | None
    auxiliary: Path | None
    projection: Path | None


def sidecars_of(file: Path) -> Sidecars:
    def beside(*suffixes: str) -> Path | None:
        forms = (form for suffix in suffixes for form in (suffix, suffix.lower(), suffix.upper()))
        return next(filter(Path.is_file, (file.with_name(file.stem + form) for form in dict.fromkeys(forms))), None)

    world = beside(_world_suffix(file), f"{file.suffix}w", ".wld")
    return Sidecars(world, beside(f"{file.suffix}.aux.xml"), beside(".prj"))


def copy_sidecars(image: Path, masks: list[Path]) -> None:
    """Under names that belong to the masks alone: a .prj might be a shapefile's too."""
    world, auxiliary, projection = sidecars_of(file_and_page(image)[0])
    geography = _geography(auxiliary, projection)
    if not (world or len(geography)) or stored_size(image)[1] > 1:  # a mask that was turned upright no longer fits them
        return
    for mask in masks:
        if world:
            with replacing(mask.with_suffix(_world_suffix(mask))) as copy:
                copy.write(world.read_bytes())
        if len(geography):
            with replacing(mask.with_name(f"{mask.name}.aux.xml")) as copy:
                copy.write(ElementTree.tostring(geography))


def _world_suffix(file: Path) -> str:
    """.pgw for .png"""
    return f"{file.suffix[:2]}{file.suffix[-1:]}w"


def _geography(auxiliary: Path | None, projection: Path | None) -> ElementTree.Element:
    found = ElementTree.Element("PAMDataset")
    if auxiliary:
        try:
            found.extend([each for each in ElementTree.parse(auxiliary).getroot() if each.tag in GEOGRAPHY_TAGS])
        except ElementTree.ParseError as error:
            raise ThriftsegError(f"{auxiliary}: not readable: {error}") from error
    if projection and found.find("SRS") is None:
        ElementTree.SubElement(found, "SRS").text = read_text(projection).strip()
    return found
