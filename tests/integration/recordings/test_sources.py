"""`pupilserve track` on each type of source, including damaged ones."""

import os
import re
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image
import pytest

from pupilserve.synthetic.face import render_face
from tests.support import encode_image, run_command, write_video
from tests.videos import (
    MJPEG,
    assert_matches_tracker,
    corrupt_packet,
    encode_video,
    get_column,
    read_bids_file,
    read_table,
)

EYE_COLUMNS = (
    "frame,timestamp_s,source,x,y,radius,semi_major,semi_minor,angle_deg,confidence,state,openness,"
    "perclos,speed_px_s,diameter_mm,closure,closure_start_s,closure_duration_s,"
)
FACE_COLUMNS = (
    "frame,timestamp_s,source,box_x,box_y,box_width,box_height,image_left_x,image_left_y,"
    "image_left_confidence,image_left_openness,image_right_x,image_right_y,image_right_confidence,"
    "image_right_openness,confidence,state,"
)


def list_rejected_frames(rows):
    return [int(row["frame"]) for row in rows if row["source"] == "rejected"]


def test_embedded_and_server_tracking_give_the_same_table(run_track, video, frames, gateway):
    text = run_command("track", video.name, cwd=video.parent).stdout
    assert text.startswith(EYE_COLUMNS)
    server_output = run_track(video, "--server", gateway.grpc_address)
    assert server_output.stdout == text
    rows = server_output.rows
    assert_matches_tracker(rows, frames)
    assert [row["closure"] for row in rows if row["closure"]] == ["blink"]
    assert (rows[67]["state"], rows[67]["x"], rows[0]["diameter_mm"]) == ("closed", "", "")
    assert (rows[0]["size_valid"], rows[67]["size_valid"]) == ("True", "False")


def test_a_face_with_a_long_closure(run_track):
    open_face, closed_face = render_face()[0], render_face(lid_openings=(0, 0))[0]
    frames = [(open_face if n < 10 else closed_face, n / 20) for n in range(26)]
    output = run_track(
        write_video(Path("face.mp4"), frames), "--face", "-o", "t.csv", "--overlay=o.mp4"
    )
    assert Path("t.csv").read_text().startswith(FACE_COLUMNS)
    first, *_, last = read_table("t.csv")
    assert (first["state"], last["state"], last["closure"]) == ("open", "closed", "long_closure")
    assert float(first["image_left_openness"]) > float(last["image_left_openness"])
    assert "26 with a face; blinks: 0, long closures: 1" in output.stderr
    with av.open("o.mp4") as container:
        video_frames = [
            video_frame.to_ndarray(format="gray").astype(int) for video_frame in container.decode()
        ]
    assert (
        abs(video_frames[-1] - closed_face)[:20, :100].max()
        > 30
        > abs(video_frames[0] - open_face)[:20, :100].max()
    )


def test_a_closure_in_progress_at_the_end_is_unfinished(run_track, frames):
    closing_frames = frames[:67] + [(frames[67][0], n / 60) for n in range(67, 120)]
    output = run_track(
        encode_video("v.mp4", closing_frames), "-o", "t.csv", "--bids=sub-1_task-x", "--eye=left"
    )
    assert re.search(r"long closures: 1.*\n  1 unfinished closure, of at least 0.9", output.stderr)
    *rows, last = read_table("t.csv")
    assert (len(rows), last["closure"], last["closure_unfinished"]) == (119, "long_closure", "True")
    last_frame_s = float(last["closure_duration_s"]) - float(last["closed_for_s"])
    assert last_frame_s == pytest.approx(float(rows[1]["timestamp_s"]), abs=1e-4)
    (event,), _ = read_bids_file("sub-1_task-x_recording-eye1_physioevents")
    assert float(event["duration"]) == float(last["closure_duration_s"])
    assert event["unfinished"] == "1"


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_the_display_matrix_is_applied(run_track, frames, quarter_turns, mirrored):
    displayed = [(image[20:, 50:], at_s) for image, at_s in frames[:4]]
    stored = [
        (np.rot90(i[:, ::-1] if mirrored else i, -quarter_turns), at_s) for i, at_s in displayed
    ]
    path = encode_video(
        "v.mov",
        stored,
        configure_stream=lambda s: s.set_display_rotation(90 * quarter_turns, hflip=mirrored),
    )
    rows = run_track(path).rows
    assert (get_column(rows, "x")[0], get_column(rows, "y")[0]) == pytest.approx(
        (109.5, 99.5), abs=0.5
    )


def test_the_pixel_aspect_ratio_is_applied(run_track, frames):
    def set_aspect_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    squeezed = [(cv2.resize(i, (240, 240), interpolation=cv2.INTER_AREA), t) for i, t in frames[:9]]
    rows = run_track(encode_video("wide.mp4", squeezed, configure_stream=set_aspect_ratio)).rows
    assert_matches_tracker(rows, frames[:9])
    assert get_column(rows, "semi_minor") == pytest.approx(get_column(rows, "semi_major"), rel=0.05)


@pytest.mark.parametrize(
    ("name", "options"),
    [("cut.mp4", {"movflags": "+faststart"}), ("cut.mkv", {}), ("cut.avi", MJPEG)],
)
def test_a_truncated_video_keeps_its_rows_and_fails(run_track, frames, gateway, name, options):
    path = encode_video(name, frames, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    for server_flags in ([], ["--server", gateway.grpc_address]):
        output = run_track(path, *server_flags, status=1)
        assert 30 < len(output.rows) < len(frames)
        assert f"truncated or damaged after {len(output.rows)} frames" in output.stderr


@pytest.mark.parametrize(("packet_index", "intact_fraction"), [(0, 0), (7, 0), (7, 0.5), (19, 0)])
@pytest.mark.parametrize("name", ["v.avi", "v.mp4"])
def test_a_corrupt_jpeg_gives_one_rejected_row(
    run_track, frames, name, packet_index, intact_fraction
):
    corrupt_packet(encode_video(name, frames[:20], **MJPEG), packet_index, intact_fraction)
    output = run_track(name, status=1)
    assert list_rejected_frames(output.rows) == [packet_index]
    assert get_column(output.rows, "timestamp_s") == pytest.approx(np.arange(20) / 60)
    assert "1 frame rejected" in output.stderr


@pytest.mark.parametrize("name", ["v.ts", "v.mp4", "v.avi"])
def test_frames_predicted_from_a_corrupt_one_are_rejected(run_track, frames, name):
    codec_options = {
        "x264-params": "keyint=20:scenecut=0:bframes=2:b-adapt=0:sliced-threads=0",
        "crf": "12",
    }
    path = encode_video(name, frames[:60], codec_options=codec_options)
    if name == "v.ts":
        with av.open(name) as container:
            drop_offset = [packet.pos for packet in container.demux()][20] + 5 * 188
        path.write_bytes(path.read_bytes()[:drop_offset] + path.read_bytes()[drop_offset + 188 :])
    else:
        corrupt_packet(path, 20)
    rows = run_track(path, status=1).rows
    assert set(range(20, 40)) <= set(list_rejected_frames(rows)) <= set(range(16, 40))
    assert get_column(rows, "elapsed_s") == pytest.approx(np.arange(60) / 60, abs=1e-3)
    assert all(row["x"] for row in rows[40:])


def test_a_directory_is_sorted_naturally_and_other_files_are_ignored(run_track, frames, tmp_path):
    for index, (image, _) in enumerate(frames[:30]):
        Path(f"Frame {index}.{'PNG' if index % 2 else 'bmp'}").write_bytes(encode_image(image))
    for other_file in ("Thumbs.db", "._Frame 1.png", "notes.txt", "preview.mp4"):
        Path(other_file).write_text("unrelated")
    assert_matches_tracker(run_track(tmp_path, "--fps=60").rows, frames[:30])

    Path("Frame 4.bmp").write_text("damaged")
    rows = run_track(tmp_path, "--fps=60", status=1).rows
    assert list_rejected_frames(rows) == [4]
    assert re.match(r"frame 4: .*Frame 4.bmp", rows[4]["error"])


@pytest.mark.parametrize(
    "stems",
    [
        ["cam1.0", "cam1.1", "cam1.2", "cam1.10", "cam1.11", "cam1.100"],
        ["t0.05", "t0.25", "t0.5", "t1.0", "t1.125", "t10"],
        ["2024.10_0.25", "2024.10_0.5"],
        ["=1+1", "=1+2"],
    ],
)
def test_the_file_column_is_in_natural_order(run_track, eye, stems):
    for stem in stems:
        Path(f"{stem}.png").write_bytes(encode_image(eye[0]))
    names = [f"{'./' * stem.startswith('=')}{stem}.png" for stem in stems]
    assert [row["file"] for row in run_track(".", "--fps=60").rows] == names


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_every_page_of_a_tiff_stack_is_read(run_track, frames):
    pages = [PIL.Image.fromarray(image.astype(np.uint16) * 16) for image, _ in frames[:30]]
    pages[0].save("deep.tif", save_all=True, append_images=pages[1:], compression="tiff_lzw")
    assert_matches_tracker(run_track("deep.tif", "--fps=60").rows, frames[:30])
    assert [row["file"] for row in run_track(".", "--fps=60").rows] == ["deep.tif"] * 30

    os.truncate("deep.tif", Path("deep.tif").stat().st_size // 2)
    rows = run_track("deep.tif", "--fps=60", status=1).rows
    assert list_rejected_frames(rows) == [len(rows) - 1] > [10]

    PIL.Image.fromarray(frames[0][0]).save("big.tif", description="ImageJ=1.54\nimages=30\n")
    with Path("big.tif").open("ab") as file:
        file.writelines(image.tobytes() for image, _ in frames[1:30])
    assert_matches_tracker(run_track("big.tif", "--fps=60").rows, frames[:30])


def test_two_regions_in_one_pass(run_track, frames, gateway):
    video = encode_video("both.mp4", [(np.hstack([i[:, ::-1], i]), t) for i, t in frames[:80]])
    regions = ("--roi=0,0,320,240", "--roi=320,0,320,240")
    output = run_track(video, *regions, "--eye=right", "--eye=left")
    assert [row["eye"] for row in output.rows] == ["right", "left"] * 80
    right, left = output.rows[::2], output.rows[1::2]
    assert_matches_tracker(right, [(image[:, ::-1], at_s) for image, at_s in frames[:80]])
    assert np.nanmedian(abs(get_column(left, "x") + get_column(right, "x") - 639)) < 0.3
    assert [row["x"] for row in run_track(video, regions[1]).rows] == [row["x"] for row in left]
    server_output = run_track(
        video, *regions, "--eye=right", "--eye=left", "--server", gateway.grpc_address
    )
    assert server_output.stdout == output.stdout
    assert (
        "extends outside the 640x240 frame"
        in run_track(video, "--roi=400,0,320,240", status=1).stderr
    )


def test_an_inaccessible_image_is_a_rejected_row(run_track, eye):
    for name in ("0.png", "3.png"):
        Path(name).write_bytes(encode_image(eye[0]))
    Path("1.png").symlink_to("missing")
    Path("2.png").symlink_to("2.png")
    rows = run_track(".", "--fps=10", status=1).rows
    assert (list_rejected_frames(rows), rows[3]["timestamp_s"]) == ([1, 2], "0.3")
