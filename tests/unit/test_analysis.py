"""`to_mne`, on constructed tables."""

import mne
import numpy as np
import pandas as pd
import pytest
from mne.preprocessing.eyetracking import interpolate_blinks

from pupilserve import PupilserveError, to_mne
from tests.tables import CLOCK_S, create_table, list_annotations

CHANNELS = ("xpos_eye", "ypos_eye", "pupil_eye")
HEADER_0_2_0 = (
    "frame,timestamp_s,source,x,y,radius,semi_major,semi_minor,angle_deg,confidence,state,openness,"
    "perclos,speed_px_s,diameter_mm,closure,closure_start_s,closure_duration_s,error"
)
HEADER_0_3_0 = HEADER_0_2_0.removesuffix("error") + (
    "closure_unfinished,size_valid,closed_for_s,optical_axis_x,optical_axis_y,optical_axis_z,"
    "eye_centre_mm_x,eye_centre_mm_y,eye_centre_mm_z,gaze_x,gaze_y,calibration_error,"
    "calibration_problem,state_lost,elapsed_s,stretch,gap_s,error"
)


def interpolate_annotated(raw, **options):
    descriptions = sorted(set(raw.annotations.description))
    return interpolate_blinks(
        raw.copy(), match=descriptions, interpolate_gaze=True, **options
    ).get_data()


@pytest.fixture
def table_with_dropouts():
    table = create_table()
    table.loc[18:31, "size_valid"] = False
    table.loc[20:29, "state"] = "closed"
    table.loc[30, ["closure", "closure_start_s", "closure_duration_s"]] = (
        "blink",
        CLOCK_S + 0.2,
        0.1,
    )
    table.loc[60:62, "size_valid"] = False
    table.loc[63:69, ["state", "x", "y", "semi_major"]] = "lost", np.nan, np.nan, np.nan
    return table.drop([*range(100, 120), 150, 151])


def test_each_dropout_is_annotated_with_its_cause_and_mne_interpolates_all(
    table_with_dropouts, tmp_path
):
    to_mne(table_with_dropouts).save(tmp_path / "eye_raw.fif")
    raw = mne.io.read_raw(tmp_path / "eye_raw.fif", preload=True)
    assert (raw.info["sfreq"], raw.n_times) == (100, 200)
    assert raw.get_channel_types() == ["eyegaze", "eyegaze", "pupil"]
    assert list_annotations(raw) == [
        ("BAD_blink", 0.18, 0.14, *CHANNELS),
        ("BAD_invalid_size", 0.6, 0.03, "pupil_eye"),
        ("BAD_lost", 0.63, 0.07, *CHANNELS),
        ("BAD_lost", 1.0, 0.2, *CHANNELS),
        ("BAD_lost", 1.5, 0.02, *CHANNELS),
    ]
    assert np.isnan(raw.get_data()).sum(1).tolist() == [39, 39, 46]
    for buffer_s in (0.0, 0.05):
        assert np.allclose(interpolate_annotated(raw, buffer=buffer_s)[2], 20 + 2 * raw.times)
    assert np.isfinite(interpolate_blinks(raw).get_data("pupil", tmax=0.6)).all()


@pytest.mark.parametrize("seed", range(5))
def test_annotations_cover_every_nan_for_two_eyes_with_jittered_clocks(seed):
    rng, eyes = np.random.default_rng(seed), []
    for eye, rate_hz in (("left", 120), ("right", 200)):
        table = create_table(2 * rate_hz, rate_hz).assign(eye=eye, gaze_x=1.0, gaze_y=2.0)
        table["elapsed_s"] += rng.uniform(0, 0.9 / rate_hz, len(table))
        table["size_valid"] = rng.random(len(table)) > 0.1
        table.loc[rng.random(len(table)) < 0.05, "state"] = "closed"
        table.loc[rng.random(len(table)) < 0.05, ["gaze_x", "gaze_y"]] = np.nan
        eyes.append(table.sample(frac=0.95, random_state=seed))
    raw = to_mne(pd.concat(eyes).sort_values("elapsed_s"))
    assert raw.ch_names[2::3] == ["pupil_left", "pupil_right"]
    assert [channel["loc"][3] for channel in raw.info["chs"]] == [-1] * 3 + [1] * 3
    assert raw.info["sfreq"] == pytest.approx(200, rel=0.1)
    expected = np.broadcast_arrays(*[1, 2, 20 + 2 * raw.times] * 2)
    assert np.allclose(interpolate_annotated(raw, buffer=0.0), expected, atol=0.1)


def test_the_rate_is_exact_despite_rounded_timestamps_and_a_missing_frame():
    raw = to_mne(create_table(301, 60).round(3).drop(100))
    assert (raw.info["sfreq"], raw.n_times, list_annotations(raw)) == (60, 301, [])


def test_millimetres_become_metres_unless_few_sizes_have_them():
    table = create_table().assign(diameter_mm=4.0)
    assert to_mne(table).get_data("pupil")[0, 0] == 0.004
    assert to_mne(table, pixels=True).get_data("pupil")[0, 0] == 20
    table.loc[:150, "diameter_mm"] = np.nan
    assert to_mne(table).get_data("pupil")[0, 0] == 20


def test_a_closure_keeps_its_onset_when_the_clock_restarts_during_it():
    table = create_table()
    table.loc[90:99, "state"] = "closed"
    table.loc[100:, "timestamp_s"] -= CLOCK_S
    closure = "blink", CLOCK_S + 0.9, 0.1
    table.loc[100, ["closure", "closure_start_s", "closure_duration_s"]] = closure
    assert [annotation[:3] for annotation in list_annotations(to_mne(table))] == [
        ("BAD_blink", 0.9, 0.1)
    ]


def test_a_table_of_release_0_2_0_is_read(tmp_path):
    lines = [
        HEADER_0_2_0,
        "0,7.0,detected,5,6,9.5,10,9,0,0.9,open,0.8,0,,,,,,",
        "1,7.04,predicted,5,6,9.5,10,9,0,0.9,open,0.8,0,0,,,,,",
        "2,7.08,detected,,,,,,,,closed,0.1,0.3,,,,,,",
        "3,7.12,detected,5,6,9.5,11,9,0,0.9,open,0.8,0.2,,,blink,7.08,0.04,",
        "4,7.1,rejected,,,,,,,,,,,,,,,,frame 4: timestamps must rise",
        "5,7.24,detected,5,6,9.5,12,9,0,0.9,open,0.8,0.2,,,,,,",
    ]
    (tmp_path / "old.csv").write_text("\n".join(lines))
    raw = to_mne(tmp_path / "old.csv")
    assert np.array_equal(raw.get_data("pupil")[0], [20, 20, np.nan, 22, np.nan, np.nan, 24], True)
    assert [annotation[:3] for annotation in list_annotations(raw)] == [
        ("BAD_blink", 0.08, 0.04),
        ("BAD_lost", 0.16, 0.08),
    ]


def test_a_table_of_release_0_3_0_is_read(tmp_path):
    lines = [
        HEADER_0_3_0,
        "0,7.0,detected,5,6,9.5,10,9,0,0.9,open,0.8,,,,,,,,True,0,,,,,,,,,,,False,0,0,0.0,",
        "1,7.04,detected,,,,,,,,closed,0.1,,,,,,,,False,0,,,,,,,,,,,False,0.04,0,0.0,",
        "2,7.08,detected,5,6,9.5,11,9,0,0.9,open,0.8,,,,blink,7.04,0.04,False,True,0,,,,,,,,,,,"
        "False,0.08,0,0.0,",
    ]
    (tmp_path / "old.csv").write_text("\n".join(lines))
    raw = to_mne(tmp_path / "old.csv")
    assert np.array_equal(raw.get_data("pupil")[0], [20, np.nan, 22], True)
    assert list_annotations(raw) == [("BAD_blink", 0.04, 0.04, *CHANNELS)]


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"sep": ";", "decimal": ","},
        {"sep": ";"},
        {"sep": "\t"},
    ],
)
def test_spreadsheet_dialects_are_read(table_with_dropouts, tmp_path, options):
    upper_case = table_with_dropouts.assign(
        size_valid=table_with_dropouts.size_valid.astype(str).str.upper()
    )
    upper_case.to_csv(tmp_path / "eye.csv", index=False, **options)
    raw, expected = to_mne(str(tmp_path / "eye.csv")), to_mne(table_with_dropouts)
    assert np.allclose(raw.get_data(), expected.get_data(), equal_nan=True)
    assert list_annotations(raw) == list_annotations(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not a CSV table"),
        (HEADER_0_2_0.encode("utf-16"), "UTF-8"),
        (HEADER_0_2_0.encode(), "two frames"),
        (b"frame,timestamp_s,image_left_x\n0,0,5", "not a near-eye table"),
        (f"{HEADER_0_2_0}\n0,noon".encode(), "noon"),
        (f"{HEADER_0_2_0}\n0,0\n1,0.01\n2,0.02\n3,1e9".encode(), "samples"),
    ],
)
def test_an_invalid_table_is_rejected_with_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "eye.csv").write_bytes(content)
    with pytest.raises(PupilserveError, match=message):
        to_mne(tmp_path / "eye.csv")
