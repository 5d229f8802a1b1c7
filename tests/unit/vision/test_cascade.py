"""Each decision of the cascade, with scripted network outputs and a scripted edge fit."""

import math

import numpy as np
import pytest

from pupilserve.inference.tasks import CascadeThresholds, EyeOutput
from pupilserve.vision import cascade
from pupilserve.vision.edge import EdgeFit
from tests.unit.ellipse_images import BLANK, PUPIL, draw_ellipse
from tests.unit.scripted_engine import REFINEMENT, SEARCH, EyeScript, ScriptedEngine

ONE_STAGE, TWO_STAGES = [SEARCH], [SEARCH, REFINEMENT]
AUGMENTED = [SEARCH, REFINEMENT, SEARCH]
TRACKED_FIT = EdgeFit(PUPIL, inlier_ratio=0.9, size_error=0.01, contrast=50.0, is_inside=True)


@pytest.fixture
def engine(tmp_path):
    return ScriptedEngine(tmp_path)


@pytest.fixture
def set_edge(monkeypatch):
    """Replaces the edge fit with one that returns the predicted ellipse and the given values."""

    def set_edge_fields(inlier_ratio, contrast=50.0):
        def refine_ellipse(image, prediction, tracked=None):
            return EdgeFit(prediction.ellipse, inlier_ratio, 0.01, contrast, True)

        monkeypatch.setattr(cascade, "refine_ellipse", refine_ellipse)

    return set_edge_fields


def detect_pupil(engine, coarse=None, fine=None, flipped=None, image=BLANK):
    """The arguments are `EyeScript` fields. `fine` and `flipped` default to the previous one."""
    coarse = coarse or {}
    fine = coarse if fine is None else fine
    flipped = fine if flipped is None else flipped
    engine.set_scripts(SEARCH, EyeScript(**coarse), EyeScript(**flipped, is_flipped=True))
    engine.set_scripts(REFINEMENT, EyeScript(**fine))
    return engine.run_generator(engine.detectors.pupil_detector.detect_pupil(image))


def detect_near_prior(engine, fine, tracked=None):
    engine.set_scripts(SEARCH, EyeScript())
    engine.set_scripts(REFINEMENT, EyeScript(**fine))
    detector = engine.detectors.pupil_detector
    return engine.run_generator(detector.detect_near_prior(BLANK, PUPIL, PUPIL, tracked))


def create_logits(pupil_logit, eye_logit=6.0, **fields):
    return {"pupil_logit": pupil_logit, "eye_logit": eye_logit, **fields}


# Each value is (inlier_ratio, coarse, fine, the tasks that run, a pupil is reported).
DECISIONS = {
    "no pupil candidate": (1, create_logits(-3.1), {}, ONE_STAGE, False),
    "weak pupil candidate": (0.8, create_logits(-2.9), create_logits(9.5), TWO_STAGES, True),
    "no eye candidate": (1, create_logits(8, -0.1), {}, ONE_STAGE, False),
    "confident with a complete edge": (0.86, create_logits(3.1, 0.1), {}, ONE_STAGE, True),
    "confident with an incomplete edge": (0.84, create_logits(3.1), None, TWO_STAGES, True),
    "unconfident with a complete edge": (1, create_logits(2.9), {}, TWO_STAGES, True),
    "ambiguous with a valid edge": (0.8, create_logits(2.9), None, AUGMENTED, True),
    "confident and precise with no edge": (0, create_logits(5.1), None, TWO_STAGES, True),
    "ambiguous with no edge": (0, create_logits(4.9), None, AUGMENTED, True),
    "imprecise with no edge": (0, create_logits(8, error_px=1.6), None, AUGMENTED, True),
    "negative crop is not augmented": (0, create_logits(2), create_logits(-0.1), TWO_STAGES, False),
    "positive crop is augmented": (0, create_logits(2), create_logits(0.1), AUGMENTED, False),
    "visible pupil": (0.5, create_logits(1.8), None, AUGMENTED, True),
    "pupil below the visible threshold": (0.5, create_logits(1.6), None, AUGMENTED, False),
    "unconfident eye": (0.8, create_logits(8, 2.9), create_logits(8, 7.9), TWO_STAGES, False),
    "eye confirmed by the full frame": (0.8, create_logits(8, 3.1), None, TWO_STAGES, True),
    "eye confirmed by the crop": (
        0.8,
        create_logits(8, 1),
        create_logits(8, 8.1),
        TWO_STAGES,
        True,
    ),
    "complete edge without an eye": (0.9, create_logits(1.8, 1), None, AUGMENTED, True),
    "complete edge without eye or pupil": (0.9, create_logits(1.6, 1), None, AUGMENTED, False),
    "low contrast": (0.9, create_logits(-1.4), None, TWO_STAGES, True),
    "low contrast below the threshold": (0.9, create_logits(-1.6), None, TWO_STAGES, False),
    "low contrast with an incomplete edge": (0.84, create_logits(-1.4), None, TWO_STAGES, False),
    "no edge is fitted to a rejected crop": (
        1,
        create_logits(2),
        create_logits(-3.1),
        TWO_STAGES,
        False,
    ),
}


@pytest.mark.parametrize("name", DECISIONS)
def test_search_decision(engine, set_edge, name):
    inlier_ratio, coarse, fine, expected_tasks, has_pupil = DECISIONS[name]
    set_edge(inlier_ratio)
    detection = detect_pupil(engine, coarse, fine)
    assert engine.requested_tasks == expected_tasks
    assert (detection.pupil is not None) == has_pupil
    assert detection.is_from_search


@pytest.mark.parametrize(("radius", "has_pupil"), [(6.9, False), (7.1, True)])
def test_low_contrast_rule_needs_a_large_pupil(engine, set_edge, radius, has_pupil):
    set_edge(0.9)
    fields = create_logits(-1.4, x=80, y=56, radius=radius)
    assert bool(detect_pupil(engine, fields, image=BLANK[:112, :160].copy()).pupil) == has_pupil


# For each threshold: a value for it, and a decision that this value changes.
THRESHOLD_CHANGES = {
    "candidate_pupil_logit": (-2.8, "weak pupil candidate"),
    "low_contrast_pupil_logit": (-1.3, "low contrast"),
    "augmentation_pupil_logit": (0.2, "positive crop is augmented"),
    "visible_pupil_logit": (1.9, "visible pupil"),
    "confident_pupil_logit": (3.2, "confident with a complete edge"),
    "edgeless_pupil_logit": (5.2, "confident and precise with no edge"),
    "candidate_eye_logit": (0.2, "confident with a complete edge"),
    "confident_eye_logit": (3.2, "eye confirmed by the full frame"),
    "confident_crop_eye_logit": (8.2, "eye confirmed by the crop"),
}


@pytest.mark.parametrize(
    "key", sorted({*CascadeThresholds._fields} - {"confident_visible_fraction"})
)
def test_search_threshold_comes_from_the_metadata(tmp_path, set_edge, key):
    value, name = THRESHOLD_CHANGES[key]
    inlier_ratio, coarse, fine, *default_outcome = DECISIONS[name]
    engine = ScriptedEngine(tmp_path, pupil_refinement={"thresholds": {key: value}})
    set_edge(inlier_ratio)
    detection = detect_pupil(engine, coarse, fine)
    assert [engine.requested_tasks, detection.pupil is not None] != default_outcome


def test_visible_fraction_threshold_comes_from_the_metadata(tmp_path, set_edge):
    changes = {"thresholds": {"confident_visible_fraction": 0.8}}
    set_edge(0)
    detection = detect_near_prior(
        ScriptedEngine(tmp_path, pupil_refinement=changes), {"visible_fraction": 0.75}
    )
    assert detection.is_from_search


def test_crop_geometry_comes_from_the_metadata(tmp_path):
    engine = ScriptedEngine(
        tmp_path,
        pupil_search={"input_shape": (60, 80)},
        pupil_refinement={"input_shape": (40, 48), "crop": {"semi_major_px": 8}},
    )
    detection = detect_pupil(engine)
    assert engine.list_crops(SEARCH) == [(159.5, 119.5, 4, 80, 60, 0)]
    assert engine.list_crops(REFINEMENT) == [pytest.approx((PUPIL.x, PUPIL.y, 2.5, 48, 40, 0))]
    assert detection.edge.ellipse == pytest.approx(tuple(PUPIL))


def test_column_order_comes_from_the_metadata(tmp_path):
    reversed_columns = {"outputs": EyeOutput._fields[::-1]}
    extra_column = {"outputs": ("iris_radius", *EyeOutput._fields), "output_shape": (11,)}
    engines = (
        ScriptedEngine(tmp_path / "default"),
        ScriptedEngine(tmp_path, pupil_search=reversed_columns, pupil_refinement=extra_column),
    )
    fields = create_logits(4, ellipticity_cos=0.1, ellipticity_sin=0.2, visible_fraction=0.9)
    expected, actual = (detect_pupil(engine, fields) for engine in engines)
    assert expected.pupil
    assert actual == expected


def test_network_output_is_converted_to_image_coordinates(engine):
    fields = {"ellipticity_sin": math.log(4), "radius": 10, "openness": 1.3, "visible_fraction": -1}
    detection = detect_pupil(engine, fields)
    pupil = detection.pupil
    assert (pupil.x, pupil.y, pupil.radius) == pytest.approx((PUPIL.x, PUPIL.y, 10))
    assert (pupil.semi_major, pupil.semi_minor, pupil.angle_deg) == pytest.approx((20, 5, 45))
    assert (detection.openness, detection.visible_fraction, detection.size_valid) == (1, 0, False)


def test_real_edge_fit_corrects_the_network(engine):
    detection = detect_pupil(engine, {"x": 151.5, "radius": 21}, image=draw_ellipse())
    assert engine.requested_tasks == ONE_STAGE
    assert detection.edge.ellipse == pytest.approx(tuple(PUPIL), abs=0.05)
    assert detection.size_valid


def test_confidence_combines_the_mean_logit_and_the_predicted_error(engine, set_edge):
    set_edge(0.8)
    pupil = detect_pupil(engine, create_logits(2), create_logits(6, error_px=3.2)).pupil
    assert pupil.confidence == pytest.approx(math.exp(-3.2 / (0.04 * 320)) / (1 + math.exp(-4)))


def test_rejected_detection_has_the_eyelid_outputs_of_the_full_frame(engine):
    coarse, fine = create_logits(-1, 5, openness=0.1), create_logits(-8, 9, openness=0.9)
    detection = detect_pupil(engine, coarse, fine)
    assert (detection.pupil, detection.eye_logit, detection.openness) == (None, 5, 0.1)


def test_pupil_centred_outside_the_frame_is_not_reported(engine):
    assert detect_pupil(engine, {"x": -2}).pupil is None


@pytest.mark.parametrize(("pupil_logit", "search_count"), [(8, 2), (-3.1, 1)])
def test_tiny_candidate_is_searched_again_zoomed(engine, set_edge, pupil_logit, search_count):
    set_edge(1)
    engine.set_eye(radius=5, pupil_logit=pupil_logit)
    engine.run_generator(engine.detectors.pupil_detector.detect_pupil(BLANK))
    assert engine.requested_tasks == [SEARCH] * search_count
    zoomed_crops = [crop[:3] for crop in engine.list_crops(SEARCH)[1:]]
    assert zoomed_crops == [pytest.approx((PUPIL.x, PUPIL.y, 1))] * (search_count - 1)


@pytest.mark.parametrize(
    ("fine", "inlier_ratio", "crop_count"),
    [({"x": 157}, 0.8, 1), ({"x": 158}, 0.8, 2), ({"radius": 27}, 0.8, 2), ({"x": 158}, 0.9, 1)],
)
def test_misaligned_crop_is_rerun_unless_its_edge_is_complete(
    engine, set_edge, fine, inlier_ratio, crop_count
):
    set_edge(inlier_ratio)
    detect_pupil(engine, create_logits(2), fine)
    crops, script = engine.list_crops(REFINEMENT), EyeScript(**fine)
    expected = [(PUPIL.x, PUPIL.y, 20 / 13), (script.x, script.y, script.radius / 13)]
    assert [crop[:3] for crop in crops] == list(map(pytest.approx, expected[:crop_count]))


@pytest.mark.parametrize(("flipped_x", "expected_x"), [(160, 152), (191, 150)])
@pytest.mark.parametrize("inlier_ratio", [0, 0.5])
def test_augmentation_averages_nearby_centres_by_inverse_variance(
    engine, set_edge, inlier_ratio, flipped_x, expected_x
):
    set_edge(inlier_ratio)
    flipped = create_logits(4, x=flipped_x, error_px=2)
    pupil = detect_pupil(engine, create_logits(2, error_px=1), flipped=flipped).pupil
    assert (pupil.x, pupil.y) == pytest.approx((expected_x, PUPIL.y))


def test_augmentation_does_not_move_a_valid_edge(engine, set_edge):
    set_edge(0.8)
    pupil = detect_pupil(engine, create_logits(2), flipped={"x": 160}).pupil
    assert engine.requested_tasks == AUGMENTED
    assert pupil.x == pytest.approx(PUPIL.x)


@pytest.mark.parametrize(("flipped_logit", "has_pupil"), [(2.5, True), (2.3, False)])
def test_augmented_logit_replaces_that_of_the_full_frame(engine, flipped_logit, has_pupil):
    coarse, fine, flipped = map(create_logits, (-2, 1, flipped_logit))
    assert bool(detect_pupil(engine, coarse, fine, flipped).pupil) == has_pupil


def test_augmented_input_is_centred_zoomed_and_flipped(engine):
    image = draw_ellipse(100, 60)
    detect_pupil(engine, create_logits(2), image=image)
    (full_frame,), _, (augmented,) = (request.samples for request in engine.requests)
    assert augmented.crop[:3] == pytest.approx((PUPIL.x, PUPIL.y, 0.75 * full_frame.crop.scale))
    assert np.array_equal(augmented.tensor, np.fliplr(augmented.crop.crop_image(image)))


@pytest.mark.parametrize(
    ("fine", "inlier_ratio", "is_accepted"),
    [
        (create_logits(3.1, visible_fraction=0.75), 0, True),
        (create_logits(2.9, visible_fraction=0.75), 0, False),
        (create_logits(3.1, visible_fraction=0.65), 0, False),
        (create_logits(1.8, visible_fraction=0.3), 0.61, True),
        (create_logits(1.6, visible_fraction=0.3), 0.61, False),
        (create_logits(1.8, visible_fraction=0.3), 0.59, False),
    ],
)
def test_crop_alone_is_accepted_if_confident_or_confirmed_by_the_edge(
    engine, set_edge, fine, inlier_ratio, is_accepted
):
    set_edge(inlier_ratio)
    detection = detect_near_prior(engine, fine)
    assert detection.is_from_search != is_accepted
    assert engine.requested_tasks[:2] == ([REFINEMENT] if is_accepted else [REFINEMENT, SEARCH])
    assert engine.requested_tasks.count(REFINEMENT) == 1  # the search reuses the aligned crop


def test_crop_with_a_pupil_outside_the_frame_falls_back_to_the_search(engine):
    assert detect_near_prior(engine, {"x": -2}).is_from_search
    assert SEARCH in engine.requested_tasks


def test_search_does_not_reuse_a_crop_of_another_position(engine):
    engine.set_scripts(REFINEMENT, EyeScript(pupil_logit=-8), EyeScript(x=250))
    engine.set_scripts(SEARCH, EyeScript(x=250))
    generator = engine.detectors.pupil_detector.detect_near_prior(BLANK, PUPIL, PUPIL, None)
    assert engine.run_generator(generator).pupil.x == pytest.approx(250)
    assert engine.requested_tasks == [REFINEMENT, SEARCH, REFINEMENT]


def test_bright_fit_in_a_tracked_dark_pupil_triggers_a_new_search(engine, set_edge):
    set_edge(0.8, contrast=-50.0)
    assert not detect_near_prior(engine, {}).is_from_search
    assert detect_near_prior(engine, {}, TRACKED_FIT).is_from_search
    assert engine.requested_tasks == [REFINEMENT, SEARCH, REFINEMENT]
