"""Faces through the client, REST and the command, compared with the Python API."""

import json
import math

import numpy as np
import pytest

import pupilserve
from pupilserve.errors import InvalidInputError, TooLargeError
from tests.portraits import ASTRONAUT_BOX, compute_normalised_error, warp_portrait
from tests.support import (
    encode_image,
    parse_csv_rows,
    post_image,
    read_metric,
    run_command,
    write_video,
)

BLANK_FRAME_INDEX = 20


def count_inferences(gateway, model_name):
    return read_metric(gateway, "pupilserve_latency_seconds_count", stage=model_name)


def test_several_faces_are_batched_and_sorted_by_size(astronaut, gateway, client):
    tiles = [warp_portrait(astronaut, (260, 300), scale) for scale in (0.8, 1.6, 1.2, 1.0)]
    initial_count = count_inferences(gateway, "attention_unet")
    faces = client.locate(np.hstack([image for image, _ in tiles]))
    # One batch, and up to two more for misaligned crops.
    assert 1 <= count_inferences(gateway, "attention_unet") - initial_count <= 3
    assert [int(face.box.x // 260) for face in faces[:2]] == [1, 2]
    for face, index in zip(sorted(faces, key=lambda face: face.box.x), range(4), strict=True):
        assert compute_normalised_error(face, tiles[index][1] + (260 * index, 0)) < 0.05


def test_boxes_reach_the_gateway(astronaut, client, gateway):
    face, _ = pupilserve.locate(astronaut, boxes=[ASTRONAUT_BOX, (330, 300, 90, 90)])
    assert client.locate(astronaut, boxes=[ASTRONAUT_BOX]) == [face]
    response = post_image(gateway, encode_image(astronaut), "/v1/face?box=178,60,95,115")
    assert [face["box"] for face in response.json()["faces"]] == [list(ASTRONAUT_BOX)]


def test_client_and_library_validate_boxes_identically(astronaut, client):
    for locate in (pupilserve.locate, client.locate):
        assert locate(astronaut, boxes=[]) == []
        assert len(locate(astronaut, boxes=[ASTRONAUT_BOX] * 100)) == 100
        with pytest.raises(TooLargeError, match="limit is 100"):
            locate(astronaut, boxes=[ASTRONAUT_BOX] * 101)
        for box in [(600, 0, 50, 50), (0, 0, 0, 50), (0, 0, math.nan, 50), (1, 2, 3)]:
            with pytest.raises(InvalidInputError, match=r"[Bb]ox"):
                locate(astronaut, boxes=[box])


def test_rest_returns_an_empty_list_for_no_face(eye, gateway):
    response = post_image(gateway, encode_image(eye[0]), "/v1/face")
    assert response.json() == {"width": 320, "height": 240, "faces": []}


def test_all_interfaces_give_the_same_face(astronaut, client, gateway, tmp_path):
    (tmp_path / "portrait.png").write_bytes(encode_image(astronaut))
    rest_output = post_image(gateway, encode_image(astronaut), "/v1/face").json()
    command_output = json.loads(run_command("locate", "portrait.png", cwd=tmp_path).stdout)
    assert command_output == {"file": "portrait.png"} | rest_output
    (face,) = pupilserve.locate(astronaut)
    assert client.locate(astronaut) == [face]
    assert rest_output["faces"][0]["image_left"]["x"] == pytest.approx(face.image_left.x, abs=0.1)


@pytest.fixture(scope="module")
def moving_face(astronaut):
    """The frames of a face that moves to the right, with one blank frame, and their pupils."""
    samples = [
        warp_portrait(astronaut, (400, 300), centre=(150 + 1.5 * index, 150)) for index in range(40)
    ]
    samples[BLANK_FRAME_INDEX] = (np.zeros_like(samples[0][0]), None)
    frames = [(image, index / 30) for index, (image, _) in enumerate(samples)]
    return frames, [pupils for _, pupils in samples]


def test_stream_runs_the_face_detector_only_after_a_loss(moving_face, client, gateway):
    frames, labels = moving_face
    initial_count = count_inferences(gateway, "face_finder")
    results = list(client.track(frames, face=True))
    # Two pyramid levels on the first frame, the blank one and the next, and up to two close-ups.
    assert 6 <= count_inferences(gateway, "face_finder") - initial_count <= 8
    assert results == list(pupilserve.Tracker(face=True).track(frames))
    for result, pupils in zip(results, labels, strict=True):
        if pupils is None:
            assert result.face is None
        else:
            assert compute_normalised_error(result.face, pupils) < 0.05
    assert results[19].face.box.x - results[0].face.box.x == pytest.approx(28.5, abs=2)


def test_track_command_writes_face_columns_in_frame_coordinates(moving_face, tmp_path):
    frames, labels = moving_face
    video = write_video(tmp_path / "face.mp4", frames)
    outputs = ("-o", "table.csv", "--overlay", "overlay.mp4", "--report", "report.html")
    run_command("track", video, "--face", "--roi", "40,20,340,260", *outputs, cwd=tmp_path)
    rows = parse_csv_rows((tmp_path / "table.csv").read_text())
    assert float(rows[-1]["image_right_x"]) == pytest.approx(labels[-1][1, 0], abs=2)
    assert rows[BLANK_FRAME_INDEX]["image_right_x"] == ""
