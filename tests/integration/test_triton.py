"""The gateway with NVIDIA's Triton server as its engine."""

import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import pupilserve
from pupilserve import Client, Tracker
from pupilserve.errors import UnavailableError
from pupilserve.gateway.process import start_gateway
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY
from pupilserve.synthetic.clips import Clip
from pupilserve.vision.face_crop import get_eye_points
from scripts.triton.local import LocalTriton, wait_until
from tests.support import compute_distance_px, encode_image, is_ready, post_image


@pytest.fixture
def deployment(triton):
    """A ready gateway that uses `triton`, and its client."""
    with (
        start_gateway(f"--triton={triton.address}") as gateway,
        Client(gateway.grpc_address) as client,
    ):
        wait_until(lambda: is_ready(gateway))
        yield gateway, client


def assert_same_pupils(results, expected, tolerance_px=0.01):
    for result, expected_result in zip(results, expected, strict=True):
        assert (result.frame, result.timestamp_s) == (
            expected_result.frame,
            expected_result.timestamp_s,
        )
        assert bool(result.pupil) == bool(expected_result.pupil)
        if expected_result.pupil:
            assert compute_distance_px(result.pupil, expected_result.pupil) < tolerance_px
            assert result.pupil.radius == pytest.approx(
                expected_result.pupil.radius, abs=tolerance_px
            )


def test_results_match_the_embedded_engine(triton, deployment, frames, astronaut):
    _, client = deployment
    assert_same_pupils(client.track(frames), Tracker().track(frames))
    for options in ({}, {"boxes": [(178, 60, 95, 115)] * 40}):  # the second exceeds one batch
        remote_eyes, embedded_eyes = (
            np.array([get_eye_points(face) for face in locate(astronaut, **options)])
            for locate in (client.locate, pupilserve.locate)
        )
        assert remote_eyes == pytest.approx(embedded_eyes, abs=0.01)
    for model in ("vcf", "vcf_crop", "lstm", "face_finder", "attention_unet"):
        assert triton.get_inference_counts(model)[0] > 0


def test_under_a_tenth_of_frames_call_triton_at_120_hz(triton, deployment):
    frames = [(image, at_s) for image, at_s, _ in Clip(2, 120, pursuit_px_s=100).render_frames()]
    before, _ = triton.get_inference_counts()
    assert all(result.pupil for result in deployment[1].track(frames))
    assert 0 < triton.get_inference_counts()[0] - before < 0.1 * len(frames)


def test_concurrent_streams_are_batched_and_independent(triton, deployment, frames):
    clips = [
        [(np.roll(image, shift_px, 1), at_s) for image, at_s in frames[:55]]
        for shift_px in range(0, 48, 3)
    ]
    with ThreadPoolExecutor(16) as pool:
        streamed = list(pool.map(lambda clip: list(deployment[1].track(clip, "detect")), clips))
    for results, clip in zip(streamed, clips, strict=True):
        assert_same_pupils(results, Tracker("detect").track(clip))
    input_count, batch_count = triton.get_inference_counts("vcf")
    assert input_count > 1.2 * batch_count


def test_stream_resumes_after_triton_is_killed(triton, deployment, frames):
    (gateway, client), results = deployment, []
    for result in client.track(frames):
        results.append(result)
        if result.frame == 20:
            triton.kill()
            wait_until(lambda: not is_ready(gateway))
            assert httpx.get(f"{gateway.url}/healthz").is_success
            assert post_image(gateway, encode_image(frames[0][0])).status_code == 503
            triton.start()
    assert_same_pupils(results, Tracker().track(frames))
    assert is_ready(gateway)


def test_gateway_is_unready_until_triton_starts(triton_installation, eye):
    triton = LocalTriton()
    with (
        start_gateway(f"--triton={triton.address}") as gateway,
        Client(gateway.grpc_address) as client,
    ):
        assert httpx.get(f"{gateway.url}/readyz").json()["problems"] == ["Triton does not respond"]
        with grpc.insecure_channel(gateway.grpc_address) as channel:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert reply.status == reply.NOT_SERVING
        with pytest.raises(UnavailableError, match="Triton"):
            client.detect(eye[0])
        with triton:
            wait_until(lambda: is_ready(gateway))
            assert client.detect(eye[0])


def test_call_to_a_stopped_triton_times_out(triton, deployment, eye):
    gateway, _ = deployment
    triton.process.send_signal(signal.SIGSTOP)
    assert post_image(gateway, encode_image(eye[0])).status_code == 503
    wait_until(lambda: not is_ready(gateway))
    triton.process.send_signal(signal.SIGCONT)
    wait_until(lambda: post_image(gateway, encode_image(eye[0])).is_success)


def test_readiness_names_a_missing_or_mismatched_model(triton_installation, tmp_path):
    models = shutil.copytree(
        BUNDLED_MODEL_DIRECTORY, tmp_path / "models", ignore=shutil.ignore_patterns("lstm", "vcf")
    )
    config = shutil.copytree(models / "vcf_crop", models / "vcf") / "config.pbtxt"
    config.write_text(config.read_text().replace("vcf_crop", "vcf"))
    with LocalTriton(models) as triton, start_gateway(f"--triton={triton.address}") as gateway:
        response = httpx.get(f"{gateway.url}/readyz")
    assert response.status_code == 503
    for text in (response.text, "".join(gateway.log)):
        assert "not loaded the model lstm" in text
        assert "model vcf has [('input', 'UINT8', [-1, 64, 64])" in text


@pytest.fixture
def models_without_face_eye(tmp_path):
    """The models of a repository that release 0.2.0 saved."""
    ignore = shutil.ignore_patterns("face_eye")
    return shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "models", ignore=ignore)


def assert_same_openness(client, image):
    (face,), (expected,) = client.locate(image), pupilserve.locate(image)
    assert face.image_left.openness == pytest.approx(expected.image_left.openness, abs=0.01)


def test_gateway_is_unready_until_face_eye_is_copied(
    triton_installation, models_without_face_eye, astronaut
):
    models = models_without_face_eye
    with (
        LocalTriton(models) as triton,
        start_gateway(f"--triton={triton.address}", f"--models={models}") as gateway,
        Client(gateway.grpc_address) as client,
    ):
        response = httpx.get(f"{gateway.url}/readyz")
        assert response.status_code == 503
        (message,) = response.json()["problems"]
        assert "face_eye: copy it from the bundled repository into Triton's" in message
        with pytest.raises(UnavailableError, match="face_eye"):
            client.locate(astronaut)

        shutil.copytree(BUNDLED_MODEL_DIRECTORY / "face_eye", models / "face_eye")
        triton.kill()  # Triton loads models only at start-up
        triton.start()
        wait_until(lambda: is_ready(gateway))
        assert_same_openness(client, astronaut)
        assert triton.get_inference_counts("face_eye")[0] > 0
    assert message in "".join(gateway.log)


def test_repository_without_face_eye_is_served_embedded(models_without_face_eye, astronaut):
    with (
        start_gateway(f"--models={models_without_face_eye}") as gateway,
        Client(gateway.grpc_address) as client,
    ):
        assert_same_openness(client, astronaut)


def test_calls_are_balanced_and_fail_over_between_replicas(triton, frames):
    with (
        LocalTriton() as replica,
        start_gateway(f"--triton=ipv4:{triton.address},{replica.address}") as gateway,
        Client(gateway.grpc_address, reconnect_s=0) as client,
    ):
        list(client.track(frames))
        counts = [server.get_inference_counts()[0] for server in (triton, replica)]
        assert min(counts) > 0.3 * sum(counts)
        replica.process.send_signal(signal.SIGSTOP)
        deadline_s = time.monotonic() + 5  # longer than a call's timeout and two readiness checks
        while time.monotonic() < deadline_s:
            assert_same_pupils(client.track(frames[:20]), Tracker().track(frames[:20]))
            assert is_ready(gateway)
        replica.process.send_signal(signal.SIGCONT)
        before = replica.get_inference_counts()[0]
        wait_until(
            lambda: client.detect(frames[0][0]) and replica.get_inference_counts()[0] > before + 5
        )
        replica.kill()
        assert_same_pupils(client.track(frames), Tracker().track(frames))


def test_shutdown_drains_streams_through_triton(deployment, frames):
    gateway, client = deployment
    results = client.track(frames)
    first = next(results)
    gateway.process.terminate()
    assert_same_pupils([first, *results], Tracker().track(frames))
    assert gateway.process.wait(10) == 0
