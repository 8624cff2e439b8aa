"""The small files beside a picture that give it a place on the map."""

from pathlib import Path


def has_world_file(path: Path) -> bool:
    """Tell whether a picture has a world file, such as a.jgw for a.jpg, or GDAL's a.jpg.aux.xml."""
    suffix = path.suffix.lower()
    names = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld") if suffix else ()
    if any(path.with_suffix(case).is_file() for name in names for case in (name, name.upper())):
        return True
    notes = path.with_name(f"{path.name}.aux.xml")
    # QGIS leaves one with nothing but statistics beside any picture that it has shown.
    return notes.is_file() and b"<GeoTransform>" in notes.read_bytes()


def crs_beside(path: Path) -> str | None:
    """Return the coordinate reference system in a picture's .prj file, if it has one."""
    file = path.with_suffix(".prj")
    return file.read_text("utf-8-sig", "replace") if file.is_file() else None
