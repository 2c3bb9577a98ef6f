"""Slides in the formats that labs bring, written from an array."""

import math
from itertools import product

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import Dataset, uid

from napari_shir.slides import open_slide

PATIENT = "Identifying^Text"
LABEL_COLOUR = (0, 255, 0)
LABEL = np.full((64, 64, 3), LABEL_COLOUR, np.uint8)
TILE_PX = 64


def smooth(width=200, height=150, seed=0):
    """Colours that lossy codecs keep."""
    coarse = np.random.default_rng(seed).integers(60, 256, (4, 5, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height)))


def whole(path):
    slide = open_slide(path)
    return slide.read(slide.bounds, slide.width, slide.height)


def difference(first, second):
    return np.abs(np.asarray(first, int) - second).mean()


def shrunk(pixels, factor):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def write_svs(path, pixels, mpp=0.5, factors=(1, 4), compression="jpeg"):
    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            tiff.write(
                shrunk(pixels, factor),
                tile=(TILE_PX, TILE_PX),
                compression=compression,
                description=f"Aperio Image Library\n|MPP = {mpp}|Patient = {PATIENT}",
                metadata=None,
            )
        tiff.write(
            LABEL, description="Aperio\nlabel", compression="lzw", subfiletype=1, metadata=None
        )
    return path


def write_scn(path, pixels, names_objective=True):
    """A Leica file: one image at 0.5 µm/px, on a canvas of 5 × 5 mm."""
    height, width = pixels.shape[:2]
    objective = "<objectiveSettings><objective>20</objective></objectiveSettings>"
    description = f"""<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
      <collection sizeX="5000000" sizeY="5000000"><barcode>AA==</barcode><image>
        <creationDate>2020</creationDate><device model="SCN" version="1"/>
        <pixels><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
        <view sizeX="{500 * width}" sizeY="{500 * height}" offsetX="2000000" offsetY="1000000"/>
        <scanSettings>{objective if names_objective else ""}
          <illuminationSettings><numericalAperture>0.4</numericalAperture>
          <illuminationSource>brightfield</illuminationSource>
        </illuminationSettings></scanSettings>
      </image></collection>
    </scn>"""
    tifffile.imwrite(path, pixels, tile=(64, 64), description=description, metadata=None)
    return path


def spoil_tile(path, index, part=slice(None)):
    """Overwrite a tile of the finest level, or a part of it, with zeros."""
    with tifffile.TiffFile(path) as tiff:
        start, length = tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]
    content = np.fromfile(path, np.uint8)
    content[start : start + length][part] = 0
    content.tofile(path)


def write_zarr(path, *levels, axes="yxc", mpp=0.5, unit="micrometer", name="", **options):
    """OME-Zarr 0.5, or 0.4 with `zarr_format=2`. Levels come as y × x × channels."""
    import zarr

    version = options.pop("zarr_format", 3)
    group = zarr.open_group(path, mode="w", zarr_format=version)
    for index, level in enumerate(levels):
        level = np.einsum(f"yxctz->{axes}", np.atleast_3d(level)[..., None, None])
        chunks = [TILE_PX if axis in "yx" else 1 for axis in axes]
        group.create_array(str(index), data=level, chunks=chunks, **options)
    kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
    scale = {"type": "scale", "scale": [mpp if axis in "yx" else 1 for axis in axes]}
    image = {
        "name": name,
        "axes": [{"name": a} | kinds.get(a, {"type": "space", "unit": unit}) for a in axes],
        "datasets": [
            {"path": str(index), "coordinateTransformations": [scale]}
            for index in range(len(levels))
        ],
    }
    stated = {"multiscales": [image]}
    group.attrs.update({"ome": stated | {"version": "0.5"}} if version == 3 else stated)
    return path


# A transfer syntax, the colour space that it states, and its encoder.
DICOM_CODECS = {
    "jpeg": (uid.JPEGBaseline8Bit, "YBR_FULL_422", imagecodecs.jpeg8_encode),
    "ybr-full": (
        uid.JPEGBaseline8Bit,
        "YBR_FULL",
        lambda tile: imagecodecs.jpeg8_encode(tile, subsampling="444"),
    ),
    "jpeg2000": (
        uid.JPEG2000,
        "YBR_ICT",
        lambda tile: imagecodecs.jpeg2k_encode(tile, 50, codecformat="j2k", reversible=False),
    ),
    "jpeg2000-lossless": (
        uid.JPEG2000Lossless,
        "YBR_RCT",
        lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k", reversible=True),
    ),
    "uncompressed": (uid.ExplicitVRLittleEndian, "RGB", np.ndarray.tobytes),
}


def write_dicom(folder, pixels, codec="jpeg", mpp=0.5, prefix="", suffix=".dcm"):
    """A label and two levels. Returns their files, finest level first and label last."""
    folder.mkdir(parents=True, exist_ok=True)
    shared = {
        f"{name}UID": uid.generate_uid(entropy_srcs=[str(folder), prefix, name])
        for name in ("StudyInstance", "SeriesInstance", "FrameOfReference")
    }
    images = [("VOLUME", pixels, 1), ("VOLUME", shrunk(pixels, 2), 2), ("LABEL", LABEL, 1)]
    files = [folder / f"{prefix}{number}{suffix}" for number in (3, 2, 1)]
    for file, (kind, image, factor) in zip(files, images, strict=True):
        tags = _dicom_image(image, kind, codec, mpp * factor / 1000)
        tags.update(shared)
        tags.save_as(file, enforce_file_format=True)
    return files


def _dicom_image(pixels, kind, codec, spacing_mm):
    syntax, space, encode = DICOM_CODECS[codec]
    height, width, _ = pixels.shape
    padded = np.pad(pixels, ((0, -height % TILE_PX), (0, -width % TILE_PX), (0, 0)), "edge")
    places = product(*(range(math.ceil(side / TILE_PX)) for side in (height, width)))
    tiles = padded.reshape(-1, TILE_PX, padded.shape[1] // TILE_PX, TILE_PX, 3)
    frames = [bytes(encode(tiles[row, :, column].copy())) for row, column in places]
    measures = _tags(PixelSpacing=[spacing_mm, spacing_mm], SliceThickness=0.001)
    tags = _tags(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=uid.generate_uid(),
        PatientName=PATIENT,
        ImageType=["ORIGINAL", "PRIMARY", kind, "NONE"],
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixFocalPlanes=1,
        ImagedVolumeWidth=width * spacing_mm,
        ImagedVolumeHeight=height * spacing_mm,
        Rows=TILE_PX,
        Columns=TILE_PX,
        NumberOfFrames=len(frames),
        SamplesPerPixel=3,
        PhotometricInterpretation=space,
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        OpticalPathSequence=[_tags(OpticalPathIdentifier="1")],
        SharedFunctionalGroupsSequence=[_tags(PixelMeasuresSequence=[measures])],
        PixelData=pydicom.encaps.encapsulate(frames) if syntax.is_compressed else b"".join(frames),
    )
    tags.file_meta = pydicom.FileMetaDataset()
    tags.file_meta.TransferSyntaxUID = syntax
    return tags


def _tags(**values):
    tags = Dataset()
    tags.update(values)
    return tags
