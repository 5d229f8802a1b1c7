"""Every supported encoding of an image gives the same result, through every interface."""

import json

import httpx
import numpy as np
import pytest

import pupilserve
from tests.image_files import convert_bit_depth, create_image_files, encode_with_pillow
from tests.support import compute_distance_px, encode_image, post_image, run_command


def test_file_formats_agree_on_every_interface(eye, gateway, client, tmp_path):
    image, truth = eye
    files = create_image_files(image)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    command_results = map(
        json.loads, run_command("detect", *files, cwd=tmp_path).stdout.splitlines()
    )
    stream_results = client.track(((content, 0) for content in files.values()), "detect")
    for (name, content), command_result, result in zip(
        files.items(), command_results, stream_results, strict=True
    ):
        rest_result = post_image(gateway, content).json()
        assert command_result == {"file": name} | rest_result
        assert (rest_result["width"], rest_result["height"]) == (320, 240), name
        pupil = pupilserve.Pupil(**rest_result["pupil"])
        assert client.detect(content) == result.pupil == pupil
        assert compute_distance_px(pupil, truth) < 0.2, name
        assert pupil.radius == pytest.approx(truth.radius, rel=0.01), name


def test_array_layouts_and_bit_depths(eye, client):
    image, truth = eye
    arrays = [
        image[:, :, None],
        np.dstack([image] * 3),
        np.dstack([image] * 3 + [np.zeros_like(image)]),
        np.dstack([image] * 3)[:, :, ::-1],
        np.asfortranarray(image),
        image.repeat(2, 1)[:, ::2],
        image[:-1, :-3],
        image[:, :230],
        *(convert_bit_depth(image, bits) for bits in (10, 12, 16)),
        convert_bit_depth(image, 12).astype(">u2"),
        np.dstack([convert_bit_depth(image, 10)] * 4),
    ]
    for array in arrays:
        pupil = pupilserve.detect(array)
        assert client.detect(array) == pupil
        assert compute_distance_px(pupil, truth) < 0.2
        results = list(client.track((array, index / 100) for index in range(3)))
        assert results[-1].source == "predicted"


def test_exif_orientation_gives_upright_faces(astronaut, gateway):
    upright, rotated = (
        post_image(
            gateway,
            encode_with_pillow(astronaut[:400, :, ::-1], "JPEG", "RGB", orientation),
            "/v1/face",
        ).json()
        for orientation in (1, 6)
    )
    assert (rotated["width"], rotated["height"]) == (512, 400)
    assert rotated["faces"][0]["image_left"] == pytest.approx(
        upright["faces"][0]["image_left"], abs=0.3
    )


@pytest.mark.parametrize(
    "content_type",
    [
        None,
        "image/jpeg",
        "application/json",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
    ],
)
def test_content_type_is_ignored(eye, gateway, content_type):
    body, headers = encode_image(eye[0]), {"content-type": content_type} if content_type else {}
    form = httpx.Request("POST", gateway.url, files={"file": body}, data={"note": "x"}).read()
    expected = httpx.post(f"{gateway.url}/v1/eye", files={"file": body}).json()
    assert expected["pupil"]
    assert post_image(gateway, body, headers=headers).json() == expected
    assert post_image(gateway, form, headers=headers).json() == expected


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".pgm", ".webp"])
def test_truncated_file_is_rejected(eye, gateway, suffix):
    content = encode_image(eye[0], suffix)
    response = post_image(gateway, content[: len(content) // 2])
    assert response.status_code == 400
    assert "damaged" in response.json()["detail"]
