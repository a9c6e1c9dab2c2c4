import re
import uuid

import numpy as np
import pytest
from pyimzml.compression import ZlibCompression
from pyimzml.ImzMLParser import ImzMLParser

from airflow_provider_serverless_sort.engine.environment import Environment
from airflow_provider_serverless_sort.engine.errors import DataError, NotFound
from airflow_provider_serverless_sort.engine.storage import Access, open_store
from airflow_provider_serverless_sort.metabolomics import imzml_to_peaks
from airflow_provider_serverless_sort.metabolomics.conversion_tasks import read_extents
from airflow_provider_serverless_sort.metabolomics.peak_table import acquisition_of
from tests.support.spectra import SHARED, needs_shared, read_peaks, write_imzml

MZ = [100.00000000000001, 200.5, 300.25]
SPECTRA = {(3, 7): (MZ, [1, 0, 16_777_217]), (5, 7): (MZ, [0, 0, 0]), (4, 8): (MZ, [-1, 5, 6])}


def rows_of(folder):
    return sorted(tuple(row.values()) for row in read_peaks(folder).to_pylist())


@pytest.fixture
def imzml(tmp_path):
    return write_imzml(tmp_path / "a.imzML", SPECTRA)


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.DOTALL)
    assert count
    path.write_text(text)


@pytest.mark.parametrize("mode", ["continuous", "processed"])
@pytest.mark.parametrize(
    ("mz_type", "intensity_type"),
    [(np.float64, np.float32), (np.float32, np.int32), (np.float64, np.float64)],
)
def test_every_peak_keeps_its_value_and_its_pixel(tmp_path, mode, mz_type, intensity_type):
    settings = {"mz_dtype": mz_type, "intensity_dtype": intensity_type, "polarity": "negative"}
    path = write_imzml(tmp_path / "a.imzML", SPECTRA, mode=mode, **settings)
    result = imzml_to_peaks(
        path, tmp_path / "peaks", num_workers="3", environment=Environment(in_process=True)
    )
    assert rows_of(result.output_path) == [
        (3, 7, float(mz_type(MZ[0])), 1),
        (3, 7, 300.25, float(intensity_type(16_777_217))),
        (4, 8, 200.5, 5),
        (4, 8, 300.25, 6),
    ]
    assert (result.rows, result.pixels, result.polarity) == (4, 3, "negative")
    grid = acquisition_of(read_peaks(result.output_path).schema, "").grid
    assert (grid.left, grid.top, grid.mask.tolist()) == (3, 7, [[True, False, True], [False, True, False]])


@needs_shared
@pytest.mark.filterwarnings("ignore:Accession")
@pytest.mark.parametrize("name", ["Example_Continuous", "Example_Processed"])
def test_another_programs_files(tmp_path, name):
    with pytest.raises(DataError, match=r"profile spectra.*centroiding"):
        imzml_to_peaks(SHARED / f"{name}.imzML", tmp_path / "peaks")

    xml = (SHARED / f"{name}.imzML").read_bytes()
    (tmp_path / "a.imzML").write_bytes(xml.replace(b'128" name="profile', b'127" name="centroid'))
    imzml_to_peaks(tmp_path / "a.imzML", tmp_path / "peaks", ibd_path=SHARED / f"{name}.ibd")
    with ImzMLParser(SHARED / f"{name}.imzML") as parser:
        assert rows_of(tmp_path / "peaks") == sorted(
            (x, y, float(mz), float(intensity))
            for number, (x, y, _) in enumerate(parser.coordinates)
            for mz, intensity in zip(*parser.getspectrum(number), strict=True)
            if intensity > 0
        )


def test_the_ibd_may_differ_in_case_and_in_the_byte_order_of_its_identifier(tmp_path, imzml):
    data = (tmp_path / "a.ibd").read_bytes()
    (tmp_path / "a.ibd").unlink()
    with pytest.raises(NotFound, match=r"a\.ibd, which is missing"):
        imzml_to_peaks(imzml, tmp_path / "peaks")
    (tmp_path / "A.IBD").write_bytes(uuid.UUID(bytes=data[:16]).bytes_le + data[16:])
    assert imzml_to_peaks(imzml, tmp_path / "peaks", verify_checksum="False").rows == 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: bytes(16) + data[16:], "does not belong.*identifier"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:-4] + bytes(4), "sha1 checksum"),
    ],
)
def test_a_mismatched_ibd_leaves_the_earlier_peaks(tmp_path, imzml, damage, message):
    imzml_to_peaks(imzml, tmp_path / "peaks")
    before = sorted(tmp_path.rglob("*"))
    (tmp_path / "a.ibd").write_bytes(damage((tmp_path / "a.ibd").read_bytes()))
    with pytest.raises(DataError, match=message):
        imzml_to_peaks(imzml, tmp_path / "peaks")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("spectra", "settings", "message"),
    [
        (SPECTRA, {"spec_type": "profile"}, "profile"),
        (SPECTRA, {"intensity_compression": ZlibCompression()}, "zlib compression"),
        ({(1, 1, 1): (MZ, MZ), (1, 1, 2): (MZ, MZ)}, {}, "z planes"),
        ({(1, 1): (MZ, MZ), (50_000, 50_000): (MZ, MZ)}, {}, "The limit is"),
        ({(1, 1): (MZ, [0, np.nan, np.inf])}, {}, "no peaks"),
    ],
)
def test_data_that_cannot_be_annotated(tmp_path, spectra, settings, message):
    with pytest.raises(DataError, match=message):
        imzml_to_peaks(write_imzml(tmp_path / "a.imzML", spectra, **settings), tmp_path / "peaks")


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("</spectrum>.*", "", "damaged or cut short"),
        (".*", "<html/>", "needs spectra"),
        ("<spectrum .*</spectrum>", "", "needs spectra"),
        ('array length" value="3"', 'array length" value="2"', "differ in length"),
        ('offset" value="16"', f'offset" value="{10**30}"', "cut short"),
        ('<cvParam[^>]*"64-bit float"[^>]*>', "", "32-bit or 64-bit"),
    ],
)
def test_damaged_xml(tmp_path, imzml, pattern, replacement, message):
    edit(imzml, pattern, replacement)
    with pytest.raises(DataError, match=message):
        imzml_to_peaks(imzml, tmp_path / "peaks")


def test_near_extents_share_a_read(tmp_path):
    data = np.random.default_rng(0).bytes(100_000)
    (tmp_path / "file").write_bytes(data)
    store = open_store(str(tmp_path), Access())
    entry, extents = (
        store.stat(str(tmp_path / "file")),
        [(90_000, 5), (0, 50), (10, 5), (60, 0), (0, 50), (99, 9)],
    )
    before = store.traffic()
    assert read_extents(store, entry, extents) == {(at, size): data[at : at + size] for at, size in extents}
    assert (store.traffic() - before).reads == 2
