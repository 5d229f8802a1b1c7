import json
import math

import pytest

from pupilserve.errors import InvalidInputError
from pupilserve.tracking.checkpoint import MAX_CHECKPOINT_BYTES
from tests.unit.ellipse_images import draw_ellipse
from tests.unit.scripted_engine import ScriptedEngine, ScriptedFace

IMAGE = draw_ellipse()


@pytest.fixture
def engine(tmp_path):
    engine = ScriptedEngine(tmp_path)
    engine.set_eye()
    engine.set_faces(ScriptedFace())
    return engine


def create_checkpoint(engine, **options):
    track = engine.create_track(**options)
    engine.run_generator(track.process_frame(IMAGE, 0))
    return track.save_checkpoint()


def replace_value(checkpoint, path, value):
    """`path` is the keys and indices of a node, joined by dots."""
    document = parent = json.loads(checkpoint)
    *parent_keys, last_key = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parent_keys:
        parent = parent[key]
    parent[last_key] = value
    return json.dumps(document).encode()


@pytest.mark.parametrize("mode", ["adaptive", "fixed", "detect"])
@pytest.mark.parametrize("face", [False, True])
def test_restored_track_gives_identical_results(engine, mode, face):
    options = {"mode": mode, "face": face, "perclos_window_s": 1}
    track = engine.create_track(**options)
    for index in range(12):
        restored = engine.create_track(track.save_checkpoint(), **options)
        frame = (draw_ellipse(150 + index / 10), index / 10)
        expected = engine.run_generator(track.process_frame(*frame))
        assert engine.run_generator(restored.process_frame(*frame)) == expected
    assert expected.perclos == 0


@pytest.mark.parametrize("checkpoint", [b"", b"{", b"[]", b"\xff"])
def test_malformed_document_is_rejected(engine, checkpoint):
    with pytest.raises(InvalidInputError, match=r"invalid checkpoint: document: .*format 2"):
        engine.create_track(checkpoint)


def test_size_is_limited_before_parsing(engine):
    checkpoint = create_checkpoint(engine)
    assert engine.create_track(checkpoint.ljust(MAX_CHECKPOINT_BYTES)).next_frame == 1
    with pytest.raises(InvalidInputError, match="256,001 bytes; the limit is 256,000"):
        engine.create_track(checkpoint.ljust(MAX_CHECKPOINT_BYTES + 1))


@pytest.mark.parametrize(
    ("options", "path", "value", "location"),
    [
        ({}, "format", 1, "format"),
        ({}, "format", 3, "format"),
        ({}, "unknown", 0, "unknown"),
        ({}, "next_frame", -1, "next_frame"),
        ({}, "last_s", math.nan, "last_s"),
        ({}, "schedule.unknown", 0, "schedule.unknown"),
        ({}, "schedule.eye.last_ellipse.2", 0, "schedule.eye.last_ellipse"),
        ({}, "schedule.keyframe.inlier_ratio", 1.1, "schedule.keyframe.inlier_ratio"),
        ({}, "schedule.keyframe.sector_intensities", [0], "schedule.keyframe.sector_intensities"),
        ({}, "schedule.motion.samples", [[0, [[0, 0]]]] * 9, "schedule.motion.samples"),
        ({}, "eyelids.perclos.buckets", [[0, 0]] * 121, "eyelids.perclos.buckets"),
        ({"face": True}, "schedule.face.image_left.x", 1e300, "schedule.face"),
        ({"face": True}, "schedule.face.confidence", 2, "schedule.face"),
        ({"face": True}, "schedule.region.width", 0, "schedule.region.width"),
    ],
)
def test_error_names_the_invalid_field(engine, options, path, value, location):
    checkpoint = replace_value(create_checkpoint(engine, **options), path, value)
    with pytest.raises(InvalidInputError, match=f"invalid checkpoint: {location}: "):
        engine.create_track(checkpoint, **options)


@pytest.mark.parametrize("options", [{"mode": "fixed"}, {"mode": "detect"}, {"face": True}])
def test_checkpoint_of_another_schedule_is_rejected(engine, options):
    with pytest.raises(InvalidInputError, match="with the same options"):
        engine.create_track(create_checkpoint(engine), **options)


def test_error_truncates_a_long_key(engine):
    with pytest.raises(InvalidInputError) as raised:
        engine.create_track(replace_value(create_checkpoint(engine), "x" * 10_000, 0))
    assert len(str(raised.value)) < 250
