"""The index of an imzML data set: where each spectrum lies in the `.ibd`, and what the file declares."""

import re
import uuid
import warnings
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
from pyimzml.ImzMLParser import ImzMLParser

from ..engine.batch import Ints
from ..engine.errors import DataError, NotFound
from ..engine.options import Path
from ..engine.storage import Access, Entry, Store, basename, normalise, open_store, parent
from .grid import Grid

MAX_CELLS = 1 << 24
#: The name of a user parameter that marks generated data.
SYNTHETIC_MARK = "synthetic data"

_DTYPES = {"f": "<f4", "d": "<f8", "i": "<i4", "l": "<i8"}
_UUID = "IMS:1000080"
_UUID_BYTES = 16
_CHECKSUMS = {"IMS:1000091": "sha1", "IMS:1000092": "sha256", "IMS:1000090": "md5"}


@dataclass(frozen=True, slots=True)
class ImzML:
    path: str
    ibd: Entry
    #: `int64[spectra, 5]`: x, y, the number of values, and the offsets of the m/z and intensity arrays.
    spectra: Ints
    mz_dtype: str
    intensity_dtype: str
    grid: Grid
    #: "positive", "negative", or None if the file declares neither.
    polarity: str | None
    #: The hash algorithm and hex digest that the file declares for its `.ibd`.
    checksum: tuple[str, str] | None
    synthetic: bool


def read_imzml(imzml_path: Path, access: Access, ibd_path: Path | None = None) -> ImzML:
    """Reads the XML and checks it against the `.ibd`, which by default is the one beside it."""
    path = normalise(imzml_path)
    given = normalise(ibd_path) if ibd_path else None
    store = open_store(path, access)
    parser = _parse(store, path)
    _check_centroids(parser, path)
    declared = parser.metadata.file_description
    ibd = open_store(given, access).stat(given) if given else _find_ibd(store, path)
    x, y = _positions(parser, path)
    if parser.mzLengths != parser.intensityLengths or min(parser.mzLengths) < 0:
        raise DataError(f"{path} has a spectrum whose m/z and intensity arrays differ in length.")
    # pyimzML's typed view of a parameter would turn a digest that has only digits into a number.
    values = {accession: raw for _, accession, _, _, raw, *_ in declared.cv_params}
    checksums = [(name, values[key].strip().lower()) for key, name in _CHECKSUMS.items() if values.get(key)]
    index = ImzML(
        path,
        ibd,
        np.column_stack([x, y, parser.mzLengths, parser.mzOffsets, parser.intensityOffsets]),
        _DTYPES[parser.mzPrecision],
        _DTYPES[parser.intensityPrecision],
        Grid.around(x, y),
        parser.polarity or next((p for p in ("positive", "negative") if f"{p} scan" in declared), None),
        checksums[0] if checksums else None,
        SYNTHETIC_MARK in declared,
    )
    _check_ibd(index, open_store(ibd.path, access), values.get(_UUID) or "")
    return index


def _parse(store: Store, path: str) -> Any:
    with store.open(store.stat(path)) as file, warnings.catch_warnings():
        # Most exporters misspell some vocabulary term, and pyimzML warns as it corrects each.
        warnings.simplefilter("ignore")
        try:
            return ImzMLParser(file, ibd_file=None)
        except ParseError as error:
            raise DataError(f"{path} is not imzML: its XML is damaged or cut short ({error}).") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise DataError(
                f"{path} is not imzML that can be read: it needs spectra, each with a position and with "
                "the offsets of an m/z and an intensity array."
            ) from error


def _check_centroids(parser: Any, path: str) -> None:
    declared = parser.metadata.file_description
    if parser.spectrum_mode == "profile" or (not parser.spectrum_mode and "profile spectrum" in declared):
        raise DataError(
            f"{path} holds profile spectra, in which one peak is many samples. Annotation needs one m/z "
            "for each peak: export the data set again with centroiding (peak picking) on."
        )
    if parser.polarity == "mixed":
        raise DataError(f"{path} declares both positive and negative scans. Export each polarity alone.")
    if parser.mzPrecision not in _DTYPES or parser.intensityPrecision not in _DTYPES:
        raise DataError(f"{path} does not declare its arrays as 32-bit or 64-bit floats or integers.")
    for name in (parser.mzGroupId, parser.intGroupId):
        for term in parser.metadata.referenceable_param_groups[name].param_by_name:
            if "compression" in term and term != "no compression":
                raise DataError(f"{path} stores its arrays with {term}. Export it without compression.")


def _positions(parser: Any, path: str) -> tuple[Ints, Ints]:
    xs, ys, _ = zip(*parser.coordinates, strict=True)
    width, height = max(xs) - min(xs) + 1, max(ys) - min(ys) + 1
    if width * height > MAX_CELLS or max(map(abs, xs + ys)) >= 1 << 31:
        raise DataError(
            f"{path} spans {width:,} by {height:,} pixels, from x={min(xs)}, y={min(ys)}. The limit is "
            f"{MAX_CELLS:,} pixels; positions must count pixels, not distances."
        )
    if len(set(parser.coordinates)) > len(set(zip(xs, ys, strict=True))):
        raise DataError(f"{path} has several z planes. Export each section as its own data set.")
    return np.array(xs), np.array(ys)


def _find_ibd(store: Store, path: str) -> Entry:
    expected = re.sub(r"\.imzml$", "", path, flags=re.IGNORECASE) + ".ibd"
    try:
        return store.stat(expected)
    except NotFound:
        for entry in store.list(parent(path)):
            if basename(entry.path).lower() == basename(expected).lower():
                return entry
    raise NotFound(f"{path} has its spectra in {expected}, which is missing. Put it there or give ibd_path.")


def _check_ibd(index: ImzML, store: Store, declared: str) -> None:
    ibd = index.ibd
    digits = re.sub("[^0-9a-f]", "", declared.lower())
    if len(digits) == 2 * _UUID_BYTES and ibd.size >= _UUID_BYTES:
        wanted = uuid.UUID(digits)
        found = store.read(ibd.path, 0, _UUID_BYTES, ibd.version)
        # Exporters on Windows write the identifier in the byte order of a GUID.
        if found not in (wanted.bytes, wanted.bytes_le):
            raise DataError(
                f"{ibd.path} does not belong to {index.path}: its identifier is {uuid.UUID(bytes=found)}, "
                f"and the imzML names {wanted}."
            )
    _, _, lengths, *offsets = index.spectra.T
    for offset, dtype in zip(offsets, (index.mz_dtype, index.intensity_dtype), strict=True):
        ends = offset.astype(float) + lengths.astype(float) * np.dtype(dtype).itemsize
        if offset.min() < 0 or ends.max() > ibd.size:
            raise DataError(
                f"{ibd.path} is cut short or does not belong to {index.path}: it has {ibd.size:,} bytes, "
                f"and the imzML places spectra from byte {offset.min():,} to {ends.max():,.0f}."
            )
