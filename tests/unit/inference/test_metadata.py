import math

import pytest

from pupilserve.errors import ModelError
from pupilserve.inference.metadata import METADATA_FILE, read_metadata
from pupilserve.inference.tasks import TASKS
from tests.unit.model_files import create_format_1_fields, create_format_2_fields, write_metadata

PUPIL_OUTPUTS = TASKS["pupil_refinement"].outputs


@pytest.mark.parametrize(
    ("name", "preset", "task"),
    [
        ("vcf", "fast", "pupil_search"),
        ("vcf", "paper", "pupil_single_stage"),
        ("vcf", "paper-plain", "pupil_single_stage"),
        ("vcf_crop", "fast", "pupil_refinement"),
        ("lstm", "paper", "motion_forecast"),
        ("face_finder", "fast", "face_detection"),
        ("attention_unet", "paper", "face_landmarks"),
        ("face_eye", "fast", "eye_state"),
    ],
)
def test_format_1_task_follows_from_the_directory_and_the_preset(tmp_path, name, preset, task):
    fields = create_format_1_fields(task, preset=preset, seed=7, data={"rendered": 3})
    metadata = read_metadata(write_metadata(tmp_path / name, fields))
    assert (metadata.format, metadata.task, metadata.preset) == (2, task, preset)
    assert (metadata.seed, metadata.data) == (7, {"rendered": 3})
    assert (metadata.outputs, metadata.crop, metadata.thresholds) == TASKS[task][1:]


def test_format_1_has_the_column_order_and_crop_that_it_was_trained_with(tmp_path):
    fields = create_format_1_fields("pupil_refinement")
    del fields["format"]  # it was optional
    metadata = read_metadata(write_metadata(tmp_path / "vcf_crop", fields))
    assert metadata.outputs == (
        *("x", "y", "log_radius", "ellipticity_cos", "ellipticity_sin"),
        *("pupil_logit", "eye_logit", "openness", "visible_fraction", "log_error_px"),
    )
    assert metadata.crop == {"semi_major_px": 13}


def test_format_1_migration_includes_every_started_from(tmp_path):
    fields = None
    for preset in ("fast", "paper", "paper"):
        fields = create_format_1_fields("pupil_search", preset=preset, started_from=fields)
    metadata, tasks = read_metadata(write_metadata(tmp_path / "vcf", fields)), []
    while metadata:
        tasks.append(metadata.task)
        metadata = metadata.started_from
    assert tasks == ["pupil_single_stage", "pupil_single_stage", "pupil_search"]


def test_format_1_under_an_unknown_name_has_no_metadata(tmp_path):
    fields = create_format_1_fields("pupil_search")
    assert read_metadata(write_metadata(tmp_path / "vcf_backup", fields)) is None


def test_migrated_metadata_round_trips_as_format_2_under_any_name(tmp_path):
    fields = create_format_1_fields("eye_state", started_from=create_format_1_fields("eye_state"))
    migrated = read_metadata(write_metadata(tmp_path / "face_eye", fields))
    copy = write_metadata(tmp_path / "renamed", migrated.model_dump(mode="json"))
    assert read_metadata(copy) == migrated


def test_format_2_ignores_the_directory_name_and_the_preset(tmp_path):
    fields = create_format_2_fields(
        "pupil_search", preset="paper", thresholds={"closing_logit": -1.5}
    )
    metadata = read_metadata(write_metadata(tmp_path / "lstm", fields))
    assert (metadata.task, metadata.thresholds["closing_logit"]) == ("pupil_search", -1.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3}, "later pupilserve: format: .*2, not 3"),
        ({"task": "iris_segmentation"}, "task: .*not 'iris_segmentation'"),
        ({"input_type": "float16"}, "input_type: "),
        ({"outputs": ("z", *PUPIL_OUTPUTS[1:])}, r"pupilserve: Value error, outputs lacks \['x'\]"),
        ({"output_shape": (9,)}, "output_shape must end in 10"),
        ({"output_shape": ()}, "output_shape must end in 10"),
        ({"crop": {}}, r"crop has missing or unknown keys \['semi_major_px'\]"),
        ({"crop": {"semi_major_px": 0}}, r"crop\.semi_major_px: .*greater than 0"),
        ({"thresholds": {}}, "thresholds has missing or unknown keys"),
    ],
)
def test_invalid_format_2_field_is_named(tmp_path, changes, message):
    write_metadata(tmp_path, create_format_2_fields("pupil_refinement") | changes)
    with pytest.raises(ModelError, match=message):
        read_metadata(tmp_path)


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [
        ({"visible_pupil_logits": 1}, r"unknown keys \['visible_pupil_logits'\]"),
        ({"visible_pupil_logit": math.nan}, r"thresholds\.visible_pupil_logit: .*finite"),
    ],
)
def test_misspelt_or_non_finite_threshold_is_rejected(tmp_path, thresholds, message):
    write_metadata(tmp_path, create_format_2_fields("pupil_refinement", thresholds=thresholds))
    with pytest.raises(ModelError, match=message):
        read_metadata(tmp_path)


@pytest.mark.parametrize("content", [b"", b'{"format": 2', b"[]", b"\xff", b'{"format": 1}'])
def test_damaged_file_is_a_model_error_with_its_path(tmp_path, content):
    path = write_metadata(tmp_path / "vcf", {}) / METADATA_FILE
    path.write_bytes(content)
    with pytest.raises(ModelError, match=r"vcf/model\.json is damaged"):
        read_metadata(path.parent)


def test_missing_file_is_a_model_error_with_its_cause(tmp_path):
    with pytest.raises(ModelError, match=r"model\.json: No such file") as raised:
        read_metadata(tmp_path)
    assert isinstance(raised.value.__cause__, FileNotFoundError)
