"""The gateway's page and /docs, in a real browser."""

import base64
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

from pupilserve import Calibration
from pupilserve.gateway.process import start_gateway
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.face import render_face
from pupilserve.synthetic.gaze_clip import GazeClip
from tests.browser import PHONE_VIEWPORT, is_within_viewport, launch_chromium, open_checked_page
from tests.support import encode_image, parse_csv_rows, write_video

# Records every camera track that the page opens. A test can delay or reject `getUserMedia` by
# setting `window.permission` to a promise.
SPY_ON_CAMERAS_JS = """
  const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  window.cameras = [];
  navigator.mediaDevices.getUserMedia = async (constraints) => {
    await window.permission;
    const stream = await getUserMedia(constraints);
    cameras.push(stream.getVideoTracks()[0]);
    return stream;
  };
"""
DELAY_PERMISSION_JS = """() => {
  window.permission = new Promise((resolve) => (window.grantPermission = resolve));
}"""
REJECT_PERMISSION_JS = """(errorName) => {
  window.permission = { then: (_, reject) => reject(new DOMException("raw", errorName)) };
}"""
GET_CAMERA_STATES_JS = "() => cameras.map((camera) => camera.readyState)"
# Mocks a headset camera whose wearer looks at the page's target, or else at `wearer.idlePosition`.
# Each frame advances the clock by 100 ms and none is dropped, so the host's speed does not matter.
MOCK_HEADSET_JS = """async (poses) => {
  for (const pose of poses) {
    pose.image = Object.assign(new Image(), { src: `data:image/png;base64,${pose.png}` });
    await pose.image.decode();
  }
  window.wearer = { idlePosition: [0.5, 0.5], followsTarget: true };
  const canvas = Object.assign(document.createElement("canvas"), { width: 192, height: 192 });
  const drawFrame = () => {
    const ring = document.getElementById("target").getBoundingClientRect();
    const targetPosition = [(ring.x + 16) / innerWidth, (ring.y + 16) / innerHeight];
    const [x, y] = ring.width && wearer.followsTarget ? targetPosition : wearer.idlePosition;
    const pose = poses.find(({ position }) => Math.hypot(position[0] - x, position[1] - y) < 0.01);
    canvas.getContext("2d").drawImage(pose.image, 0, 0);
    requestAnimationFrame(drawFrame);
  };
  drawFrame();
  navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
  const [video, socket] = [HTMLVideoElement.prototype, WebSocket.prototype];
  const [requestFrame, send] = [video.requestVideoFrameCallback, socket.send];
  let captureTime = 0;
  video.requestVideoFrameCallback = function (callback) {
    const presentedFrames = (captureTime += 100) / 100;
    requestFrame.call(this, (now) => callback(now, { captureTime, presentedFrames }));
  };
  socket.send = function (message) {
    send.call(this, message.replace?.('"live":true', '"live":false') ?? message);
  };
}"""
IS_GAZE_DOT_NEAR_JS = """([x, y]) => {
  const dot = document.getElementById("gaze-dot").getBoundingClientRect();
  const dx = dot.x + dot.width / 2 - x * innerWidth;
  const dy = dot.y + dot.height / 2 - y * innerHeight;
  return dot.width > 0 && Math.hypot(dx, dy) < 0.04 * innerWidth;
}"""
READ_PREVIEW_PIXEL_JS = """([x, y]) => {
  return [...preview.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)];
}"""
PREVIEW_SIZE_PX = 1280
VALIDATION_POSITION = (0.7, 0.3)  # between the calibration targets, in fractions of the screen


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, gateway):
    with open_checked_page(browser) as page:
        page.add_init_script(SPY_ON_CAMERAS_JS)
        page.goto(gateway.url)
        yield page


@pytest.fixture(scope="module")
def video(frames, tmp_path_factory):
    """One second of an eye, with one blink."""
    return write_video(tmp_path_factory.mktemp("page") / "eye.mp4", frames[40:100])


@pytest.fixture
def headset(page):
    clip, grid = GazeClip(), (0.1, 0.5, 0.9)
    eye, poses = Eye(clip.style, clip.subject_seed), []
    for x, y in [(x, y) for x in grid for y in grid] + [VALIDATION_POSITION]:
        image, _ = eye.render_frame(clip.create_pose((1920 * x, 1080 * y), diameter_mm=4))
        poses.append({"position": [x, y], "png": base64.b64encode(encode_image(image)).decode()})
    page.evaluate(MOCK_HEADSET_JS, poses)
    page.fill("#focal-length", f"{clip.focal_px:g}")
    page.click("#webcam")


def select_file(page, name, content, mime_type=""):
    page.set_input_files("#file", {"name": name, "mimeType": mime_type, "buffer": content})


def wait_for_phase(page, phase):
    page.wait_for_selector(f"[data-phase={phase}], [data-phase=failed]")
    assert page.get_attribute("body", "data-phase") == phase, page.inner_text("#status")


def get_texts(page, *element_ids):
    return [page.inner_text(f"#{element_id}") for element_id in element_ids]


def read_preview_pixel(page, x, y, source_size_px):
    """The preview's RGB at (x, y) of a source image whose longer side is `source_size_px`."""
    position = [round((value + 0.5) * PREVIEW_SIZE_PX / source_size_px) for value in (x, y)]
    return page.evaluate(READ_PREVIEW_PIXEL_JS, position)


def encode_video(images, container, codec, with_audio=False):
    content = io.BytesIO()
    with av.open(content, "w", container) as output:
        video_stream = output.add_stream(codec, rate=60, width=320, height=240, pix_fmt="yuv420p")
        if with_audio:
            audio_stream = output.add_stream("aac", rate=48_000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48_000), "f"), "fltp", "mono")
            silence.rate = 48_000
            output.mux([*audio_stream.encode(silence), *audio_stream.encode()])
        for image in images:
            output.mux(video_stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        output.mux(video_stream.encode())
    return content.getvalue()


def test_detects_pupils_in_images_and_clears_results_on_error(page, eye, astronaut, video):
    image, label = eye
    select_file(page, "eye.png", encode_image(image))
    wait_for_phase(page, "finished")
    x, y = map(float, re.search(r"Pupil at \((\S+), (\S+)\)", page.inner_text("#status")).groups())
    assert (x, y) == pytest.approx((label.x, label.y), abs=1)
    assert read_preview_pixel(page, x, y, 320) == [60, 220, 120]
    select_file(page, "face.jpg", encode_image(astronaut, ".jpg"))
    expect(page.locator("#status")).to_contain_text("Pupils at (20")

    page.set_input_files("#file", video)
    expect(page.locator("#frame-count")).to_have_text(re.compile("[1-9]"))
    select_file(page, "<b>bad</b>.mp4", b"words")
    expect(page.locator("#status")).to_contain_text("play <b>bad</b>.mp4: the file is corrupt")
    assert page.is_hidden("#preview")
    assert set(page.locator("dd").all_inner_texts()) == {"\N{EN DASH}"}
    assert page.inner_html("#plots") == ""


def test_previews_images_as_the_gateway_decodes_them(page, eye):
    image, label = eye
    rotated, exif = io.BytesIO(), PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = 6
    PIL.Image.fromarray(np.rot90(image)).save(rotated, "WEBP", exif=exif, lossless=True)
    files = {
        "eye.tiff": encode_image(image, ".tiff"),
        "ten_bits.png": encode_image(image.astype(np.uint16) * 4),
        "rotated.webp": rotated.getvalue(),
    }
    for name, content in files.items():
        select_file(page, name, content)
        wait_for_phase(page, "finished")
        pupil_intensity, _, _ = read_preview_pixel(page, label.x, label.y + label.radius / 2, 320)
        skin_intensity, _, _ = read_preview_pixel(page, 160, 225, 320)
        assert pupil_intensity < 50, name
        assert skin_intensity == pytest.approx(int(image[225, 160]), abs=40), name


def test_demo_fits_a_phone_viewport(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.click("#demo")
    expect(page.locator("#predicted")).to_have_text(re.compile(r"[1-9]\d?%"))
    expect(page.locator("#diameter")).to_have_text(re.compile(r"\d mm"))
    assert is_within_viewport(page)


def test_tracks_every_frame_of_a_480_hz_video_and_replays_it(page, frames, tmp_path):
    images = [image for image, _ in frames[55:90] for _ in range(8)]
    fast_frames = [(image, index / 480) for index, image in enumerate(images)]
    page.set_input_files("#file", write_video(tmp_path / "fast.mp4", fast_frames))
    wait_for_phase(page, "finished")
    assert "one eye" in page.inner_text("#status")
    element_ids = ("frame-count", "untracked-count", "blinks", "warnings")
    assert get_texts(page, *element_ids) == ["280", "0", "1", ""]
    assert page.evaluate("() => (replay.click(), document.body.dataset.phase)") == "starting"
    wait_for_phase(page, "finished")
    assert get_texts(page, *element_ids) == ["280", "0", "1", ""]


def test_counts_skipped_frames_without_webcodecs(page, frames, tmp_path):
    page.evaluate("delete window.VideoDecoder")  # as over plain HTTP from another machine
    fast_frames = [(image, index / 480) for index, (image, _) in enumerate(frames * 2)]
    page.set_input_files("#file", write_video(tmp_path / "fast.mp4", fast_frames))
    wait_for_phase(page, "finished")
    tracked_count, untracked_count = map(int, get_texts(page, "frame-count", "untracked-count"))
    assert tracked_count + untracked_count == 240
    assert untracked_count > 0
    assert "blinks may be missing: the browser skipped" in page.inner_text("#warnings")


def test_reports_a_large_video_at_its_original_resolution(page, eye, tmp_path):
    image, label = eye
    large = cv2.resize(image, None, fx=6, fy=6)
    page.set_input_files("#file", write_video(tmp_path / "large.mp4", [(large, 0), (large, 0.02)]))
    wait_for_phase(page, "finished")
    assert "1920 x 1440 px" in page.inner_text("#status")
    diameter_px = float(page.inner_text("#diameter").removesuffix(" px"))
    assert diameter_px == pytest.approx(12 * label.radius, rel=0.15)


def test_classifies_a_face_video_and_counts_its_closures(page, tmp_path):
    eyes_open, eyes_closed = render_face()[0], render_face(lid_openings=(0, 0))[0]
    images = [0 * eyes_open, *[eyes_open] * 4, *[eyes_closed] * 3]
    images += [eyes_open] * 4 + [eyes_closed] * 7
    face_frames = [(image, index / 20) for index, image in enumerate(images)]
    page.set_input_files("#file", write_video(tmp_path / "face.mp4", face_frames))
    wait_for_phase(page, "finished")
    assert "a face" in page.inner_text("#status")
    assert get_texts(page, "state", "blinks", "perclos") == ["closed 0.3 s", "1", "\N{EN DASH}"]
    assert "ended 0.30 s into a closure" in page.inner_text("#warnings")


def test_reports_why_a_video_is_unplayable(page, frames, video):
    images = [image for image, _ in frames[:30]]
    select_file(page, "old.mp4", encode_video(images, "mp4", "mpeg4", with_audio=True), "video/mp4")
    expect(page.locator("#status")).to_contain_text("no decoder for the codec mp4v")
    original = video.read_bytes()
    truncated = original[: len(original) * 3 // 4]
    files = {"truncated.mp4": truncated, "overwritten.mp4": truncated.ljust(len(original), b"\xff")}
    for name, content in files.items():
        select_file(page, name, content, "video/mp4")
        message = f"{name}: the file is corrupt or truncated after"
        expect(page.locator("#status")).to_contain_text(message)
        assert page.inner_text("#command").startswith(f"pupilserve track {name} ")


@pytest.mark.parametrize(
    ("container", "codec"), [("mov", "h264"), ("matroska", "h264"), ("webm", "libvpx")]
)
def test_tracks_every_frame_of_other_containers(page, frames, container, codec):
    images = [image for image, _ in frames[:10]]
    select_file(page, "eye", encode_video(images, container, codec), f"video/{container}")
    wait_for_phase(page, "finished")
    assert page.inner_text("#frame-count") == "10"


def test_suggested_command_for_an_avi_runs_in_a_posix_shell(page, frames, tmp_path):
    avi_path = tmp_path / "-Ann's eye $1.avi"
    avi_path.write_bytes(encode_video([image for image, _ in frames[:10]], "avi", "mpeg4"))
    page.set_input_files("#file", avi_path)
    wait_for_phase(page, "failed")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = page.inner_text("#command")
    subprocess.run(["sh", "-c", command], check=True, cwd=tmp_path, env=environment)
    assert len(parse_csv_rows(avi_path.with_suffix(".csv").read_text())) == 10
    page.set_input_files("#file", next(tmp_path.glob("*overlay.mp4")))
    wait_for_phase(page, "finished")
    assert page.inner_text("#frame-count") == "10"


def test_stop_releases_every_camera(page):
    page.evaluate(DELAY_PERMISSION_JS)
    page.dblclick("#webcam")
    page.evaluate("grantPermission()")
    expect(page.locator("#frame-count")).to_have_text(re.compile("[1-9]"))
    page.wait_for_function("() => cameras.length === 2")
    assert sorted(page.evaluate(GET_CAMERA_STATES_JS)) == ["ended", "live"]
    page.select_option("#camera", index=1)
    wait_for_phase(page, "running")
    assert page.evaluate("() => cameras[2].label") == page.inner_text("#camera :checked")
    expect(page.locator("#frame-count")).to_have_text(re.compile(r"\d\d"))
    count_texts = get_texts(page, "frame-count", "untracked-count")
    total_count = sum(int(text.replace(",", "")) for text in count_texts)
    assert total_count <= page.evaluate("() => cameras[2].stats.totalFrames")
    page.click("#stop")
    page.select_option("#mode", "detect")
    assert page.evaluate(GET_CAMERA_STATES_JS) == ["ended"] * 3
    wait_for_phase(page, "stopped")


def test_new_source_cancels_one_that_is_starting(page, eye):
    page.evaluate(DELAY_PERMISSION_JS)
    page.click("#webcam")
    select_file(page, "eye.png", encode_image(eye[0]))
    wait_for_phase(page, "finished")
    page.evaluate("grantPermission()")
    page.wait_for_function("() => cameras[0]?.readyState === 'ended'")
    assert page.inner_text("#status").startswith("Pupil at")


def test_camera_errors_include_a_hint(page):
    page.click("#webcam")
    wait_for_phase(page, "running")
    page.evaluate("() => cameras[0].dispatchEvent(new Event('ended'))")
    expect(page.locator("#status")).to_contain_text("The camera stopped. Reconnect it")
    hints_by_error_name = {
        "NotAllowedError": "Allow it",
        "NotFoundError": "Connect one",
        "NotReadableError": "Close any other program",
    }
    for error_name, hint in hints_by_error_name.items():
        page.evaluate(REJECT_PERMISSION_JS, error_name)
        page.click("#webcam")
        expect(page.locator("#status")).to_contain_text(hint)


def test_creates_saves_and_loads_a_calibration(page, headset, video, tmp_path):
    page.click("#calibrate")
    expect(page.locator("#screen-text")).to_contain_text(re.compile(r"error is [\d.]+ px|Not cal"))
    assert "Calibrated from 9 targets" in page.inner_text("#screen-text")
    page.evaluate("(position) => { wearer.idlePosition = position }", VALIDATION_POSITION)
    page.wait_for_function(IS_GAZE_DOT_NEAR_JS, arg=VALIDATION_POSITION)
    page.click("#screen-close")
    assert float(page.inner_text("#diameter").removesuffix(" mm")) == pytest.approx(4, rel=0.12)
    assert page.inner_text("#perclos") == "0.0%"
    with page.expect_download() as download:
        page.click("#save-calibration")
    download.value.save_as(calibration_path := tmp_path / "saved.json")
    assert Calibration.load(calibration_path).frame_size == (192, 192)

    page.click("#clear-calibration")
    wait_for_phase(page, "running")
    assert page.is_hidden("#show-gaze")
    page.set_input_files("#calibration-file", calibration_path)
    page.click("#show-gaze")
    page.click("#screen-close")
    page.set_input_files("#file", video)
    expect(page.locator("#status")).to_contain_text("for frames of 192x192, and this one is 320x")
    original = calibration_path.read_bytes()
    contents_by_reason = {"not JSON": original[:99], "mapping": original.replace(b"mapping", b"m")}
    for reason, content in contents_by_reason.items():
        select_file(page, "corrupt.json", content)
        message_pattern = re.compile(f"not a valid calibration.*{reason}")
        expect(page.locator("#status")).to_contain_text(message_pattern)


def test_failed_calibration_reports_its_reason_and_no_gaze(page, headset):
    page.evaluate("() => { wearer.followsTarget = false }")
    page.click("#calibrate")
    expect(page.locator("#screen-text")).to_contain_text(re.compile(r"Not calibrated\. \w+ \w+"))
    assert page.is_hidden("#gaze-dot")
    assert page.is_hidden("#save-calibration")
    page.click("#recalibrate")
    page.keyboard.press("Escape")
    expect(page.locator("#screen")).to_be_hidden()
    wait_for_phase(page, "running")


def test_prompts_for_an_api_key_and_reports_an_unreachable_gateway(page, eye):
    unreachable_message = "is not responding. Check that it is running"
    with start_gateway("--api-key=secret") as gateway:
        page.goto(gateway.url)
        page.click("#demo")
        for key, message in (("wrong", "API key is incorrect."), ("secret\u201d", "curly quotes")):
            page.fill("#key", key)
            page.click("text=Use key")
            expect(page.locator("#key-form #key-error")).to_contain_text(message)
            assert page.is_visible("#key")
        page.fill("#key", " secret ")
        page.click("text=Use key")
        wait_for_phase(page, "running")
        assert page.is_hidden("#key")
        page.click("#webcam")
        wait_for_phase(page, "running")
        gateway.process.kill()
        expect(page.locator("#status")).to_contain_text(unreachable_message)
    assert page.evaluate(GET_CAMERA_STATES_JS) == ["ended"]
    for start_source in (
        lambda: page.click("#demo"),
        lambda: select_file(page, "eye.png", encode_image(eye[0])),
    ):
        start_source()
        wait_for_phase(page, "failed")
        assert unreachable_message in page.inner_text("#status")


def test_api_docs_load_without_external_requests(page):
    page.click("a:text('API')")
    expect(page.locator(".opblock-summary-path").first).to_contain_text("/v1")
