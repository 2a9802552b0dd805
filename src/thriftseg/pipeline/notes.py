from thriftseg.records import Record

NOTES_FILE = "notes.json"


class Notes(Record):
    """What `split` tells the report. They lie apart from the packs, so that no training depends on them."""

    notes: list[str]
