"""Formats that people export and that are not read, each with what to do instead."""

from pathlib import Path

from thriftseg.data.sources.annotations import mentions, starts_with

_BOXES = "they hold no outlines, so draw polygons or masks"
_CONVERT = "convert them to PNG or TIFF files"
_JSON = {
    ("shape_attributes",): ("VIA (VGG Image Annotator)", "choose `Export Annotations (COCO format)` in VIA"),
    ("items", "categories"): ("Datumaro", "export them as COCO, or as CVAT's segmentation masks"),
    ("classTitle",): ("Supervisely", "export them as COCO, or as masks"),
    ("imgHeight", "objects"): ("Cityscapes' polygons", "give the `labelIds` masks"),
    ("schema_ref", "item"): ("V7 Darwin", "export them as COCO, or as semantic masks"),
    ("data_row", "projects"): ("Labelbox", "convert them to COCO"),
    ("FeatureCollection",): ("GeoJSON", "burn them into masks, with gdal_rasterize or QuPath's label export"),
    ("annotation_id", "original_width"): ("Label Studio's JSON-MIN", "export as JSON"),
    ("rectanglelabels",): ("Label Studio's rectangles", _BOXES),
    ("segments_info",): ("COCO panoptic", "give the `instances` file, or masks of class numbers"),
    ("images", "annotations", "bbox"): ("COCO's boxes", _BOXES),
}
_STARTS = {
    (".xml", rb"<annotations>"): ("CVAT's boxes or video tracks", "export outlines as `CVAT for images 1.1`"),
    (".xml", rb"<bndbox"): ("PASCAL VOC's boxes", _BOXES),
    (".xml", rb"<ASAP_Annotations|<Annotations"): ("ASAP or ImageScope", "export them as masks"),
    (".txt", rb"\A\d+( +[01](\.\d+)?){4}\s"): ("YOLO's boxes", _BOXES),
    (".csv", rb"region_shape_attributes"): _JSON["shape_attributes",],
}
_SUFFIXES = {
    ".nii": ("NIfTI", _CONVERT),
    ".nrrd": ("NRRD", _CONVERT),
    ".mha": ("MetaImage", _CONVERT),
    ".dcm": ("DICOM", _CONVERT),
    ".mat": ("MATLAB", _CONVERT),
    ".npy": ("NumPy", _CONVERT),
    ".h5": ("HDF5", _CONVERT),
    ".jp2": ("JPEG 2000", _CONVERT),
    ".ppm": ("Netpbm", _CONVERT),
    ".pgm": ("Netpbm", _CONVERT),
    ".roi": ("ImageJ's regions", "save them as masks"),
    ".shp": ("Shapefile", "burn them into masks with gdal_rasterize"),
    ".zip": ("ZIP", "unpack them"),
}


def unread_format(file: Path) -> str | None:
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    found = _SUFFIXES.get(suffix)
    if suffix in (".json", ".geojson", ".ndjson"):
        found = next((each for keys, each in _JSON.items() if mentions(file, *keys)), None)
    starts = (each for (own, start), each in _STARTS.items() if own == suffix and starts_with(file, start))
    return "{} files are not read: {}".format(*found) if (found := found or next(starts, None)) else None
