import platform
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from rovebench.data.images import background_colour, load_photo
from rovebench.errors import InputError

ROWS, COLUMNS = np.mgrid[:40, :60]
PIXELS = np.dstack([4 * COLUMNS, 6 * ROWS, 200 - COLUMNS - 2 * ROWS]).astype(np.uint8)
PHOTO = Image.fromarray(PIXELS)
GREY = PIXELS[:, :, 0]


def loaded(image, path, **options):
    image.save(path, **options)
    return np.asarray(load_photo(path))


def error(pixels, expected):
    return np.abs(pixels.astype(int) - expected).mean()


class TestRoundTrips:
    @pytest.mark.parametrize("suffix", ["png", "TIF", "bmp", "ppm", "jp2"])
    def test_lossless_formats(self, tmp_path, suffix):
        assert np.array_equal(loaded(PHOTO, tmp_path / f"a.{suffix}"), PIXELS)

    @pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
    def test_lossy_formats(self, tmp_path, suffix):
        assert error(loaded(PHOTO, tmp_path / f"a.{suffix}", quality=95), PIXELS) < 3

    def test_heic_from_a_phone(self):
        photo = load_photo(Path(__file__).parents[1] / "inputs/phone.HEIC")  # PHOTO at quality 95
        assert error(np.asarray(photo), PIXELS) < 3

    def test_the_content_counts_and_not_the_suffix(self, tmp_path):
        assert np.array_equal(loaded(PHOTO, tmp_path / "a.jpg", format="PNG"), PIXELS)

    @pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
    @pytest.mark.parametrize("orientation", range(1, 9))
    def test_exif_rotation(self, tmp_path, suffix, orientation):
        tagged = PHOTO.copy()
        tagged.getexif()[0x0112] = orientation
        upright = np.asarray(ImageOps.exif_transpose(tagged))
        path = tmp_path / f"a.{suffix}"
        assert error(loaded(PHOTO, path, exif=tagged.getexif()), upright) < 3
        assert load_photo(path, longest_side=15).size == ((15, 10) if orientation < 5 else (10, 15))

    @pytest.mark.parametrize(
        ("name", "values"),
        [
            ("a.png", GREY),
            ("a.png", GREY.astype(np.uint16) * 257),
            ("a.tif", GREY.astype(np.uint16) * 257),
            ("a.tif", (GREY.astype(np.uint16) * 257).astype(">u2")),
            ("a.pgm", GREY.astype(np.uint16) * 257),
            ("a.tif", GREY.astype(np.float32) / 255),
        ],
    )
    def test_grey_of_any_depth(self, tmp_path, name, values):
        assert np.array_equal(
            loaded(Image.fromarray(values), tmp_path / name), np.dstack([GREY] * 3)
        )

    @pytest.mark.parametrize("suffix", ["tif", "jpg"])
    def test_cmyk(self, tmp_path, suffix):
        assert error(loaded(PHOTO.convert("CMYK"), tmp_path / f"a.{suffix}"), PIXELS) < 2

    @pytest.mark.parametrize("suffix", ["png", "gif"])
    def test_palette(self, tmp_path, suffix):
        palette = PHOTO.quantize(64)
        assert np.array_equal(loaded(palette, tmp_path / f"a.{suffix}"), palette.convert("RGB"))


class TestWorkedExamples:
    def test_transparency_lies_on_white(self, tmp_path):
        rgba = np.array([[[9, 9, 9, 0], [0, 0, 0, 51], [1, 2, 3, 255]]], np.uint8)
        pixels = loaded(Image.fromarray(rgba), tmp_path / "a.png")
        assert pixels.tolist() == [[[255] * 3, [204] * 3, [1, 2, 3]]]

    @pytest.mark.parametrize("mode", ["P", "L", "I;16"])
    def test_a_transparent_colour_is_white(self, tmp_path, mode):
        assert (loaded(Image.new(mode, (2, 2), 0), tmp_path / "a.png", transparency=0) == 255).all()

    def test_a_colour_profile_is_applied(self, tmp_path):
        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        swapped = srgb.replace(b"rXYZ", b"xXYZ").replace(b"bXYZ", b"rXYZ").replace(b"xXYZ", b"bXYZ")
        assert error(loaded(PHOTO, tmp_path / "a.png", icc_profile=swapped), PIXELS[..., ::-1]) < 1

    def test_a_damaged_profile_is_ignored(self, tmp_path):
        assert np.array_equal(loaded(PHOTO, tmp_path / "a.png", icc_profile=b"junk"), PIXELS)

    def test_photos_are_reduced_and_never_enlarged(self, tmp_path):
        PHOTO.resize((1203, 802)).save(tmp_path / "a.jpg", quality=95)
        assert error(np.asarray(load_photo(tmp_path / "a.jpg", longest_side=60)), PIXELS) < 2
        assert load_photo(tmp_path / "a.jpg", longest_side=5000).size == (1203, 802)
        Image.new("RGB", (900, 1)).save(tmp_path / "line.png")
        assert load_photo(tmp_path / "line.png", longest_side=10).size == (10, 1)

    def test_background_ignores_a_specimen_that_touches_the_edge(self):
        image = Image.new("RGB", (50, 30), (200, 210, 190))
        image.paste((5, 5, 5), (0, 3, 46, 27))
        assert background_colour(image) == (200, 210, 190)

    @pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
    @pytest.mark.slow
    def test_a_100_megapixel_scan_needs_under_2_gb_and_no_heavy_import(self, tmp_path):
        write_blank_png(tmp_path / "scan.png", 10_000, rows=10_000)
        script = (
            "import sys, rovebench.data.dataset, rovebench.data.images as images;"
            "print(*images.load_photo(sys.argv[1], longest_side=200).getpixel((199, 199)));"
            "print(len({'yaml', 'scipy', 'torch', 'pi_heif'} & set(sys.modules)));"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        command = [sys.executable, "-W", "error", "-c", script, tmp_path / "scan.png"]
        colour, heavy, kilobytes = subprocess.check_output(command, text=True).splitlines()
        assert (colour, heavy) == ("255 255 255", "0")
        assert int(kilobytes) < 2e6

    @pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc's heaps")
    def test_the_memory_of_a_large_photo_is_given_back(self, tmp_path):
        write_blank_png(tmp_path / "scan.png", 5_000, rows=5_000)
        script = (
            "import ctypes, sys; from rovebench.data.images import load_photo;"
            # As when a model runs: no mapped blocks, and no trimming.
            "ctypes.CDLL(None).mallopt(-4, 0); ctypes.CDLL(None).mallopt(-1, -1);"
            "size = lambda: int(open('/proc/self/status').read().split('VmRSS:')[1].split()[0]);"
            "before = size(); load_photo(sys.argv[1], longest_side=200); print(size() - before)"
        )
        kilobytes = subprocess.check_output([sys.executable, "-c", script, tmp_path / "scan.png"])
        assert int(kilobytes) < 50_000  # one copy of the photo takes 100,000


def write_blank_png(path, side, *, rows):
    """Write a transparent square without holding it in memory."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    packer = zlib.compressobj(1)
    data = b"".join(packer.compress(bytes(1 + 4 * side)) for _ in range(rows)) + packer.flush()
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + data) + chunk(b"IEND"))


class TestErrors:
    @pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "gif"])
    def test_truncated(self, tmp_path, suffix):
        path = tmp_path / f"cut.{suffix}"
        PHOTO.save(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
        with pytest.raises(InputError, match=rf"cut\.{suffix} cannot be read"):
            load_photo(path, longest_side=8)

    @pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
    @pytest.mark.parametrize("side", [15_000, 100_000])
    def test_past_the_limit(self, tmp_path, side):
        write_blank_png(tmp_path / "a.png", side, rows=1)
        with pytest.raises(InputError, match="more than 200 megapixels"):
            load_photo(tmp_path / "a.png")

    def test_a_raw_file_is_not_taken_for_its_preview(self, tmp_path):
        with pytest.raises(InputError, match="raw file"):
            loaded(PHOTO, tmp_path / "a.NEF", format="TIFF")

    def test_floats_of_unknown_range(self, tmp_path):
        with pytest.raises(InputError, match="between 0 and 1"):
            loaded(Image.fromarray(GREY.astype(np.float32)), tmp_path / "a.tif")

    def test_postscript_is_not_opened(self, tmp_path):
        with pytest.raises(InputError, match="not in a supported format"):
            loaded(PHOTO, tmp_path / "a.jpg", format="EPS")
