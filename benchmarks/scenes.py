"""Streams of scenes without an eye, whose state must be `lost` and never `closed`."""

import cv2
import numpy as np

from benchmarks.data import get_data_directory, load_labels
from benchmarks.intervals import format_percentage_with_interval
from benchmarks.tables import format_number, format_table
from pupilserve import Tracker
from pupilserve.evaluation.scores import compute_percentage
from pupilserve.vision.images import read_image

RATE_HZ = 25
FRAME_COUNT = 12
FRAME_SIZE = (320, 240)
NOISE_SIGMA = 1.5  # in grey levels
# Image files, each with the rows and columns of a region without an eye.
OBJECT_REGIONS = [
    ("none/brick.png", np.s_[:, :]),
    ("none/coffee.png", np.s_[:, :]),
    ("none/rocket.jpg", np.s_[:, :]),
    ("none/chelsea.png", np.s_[180:, :]),
    ("none/chelsea.png", np.s_[:, :125]),
]
RESTAURANT_REGIONS = [
    ("group/2008_002079.jpg", np.s_[:105, :330]),
    ("group/2008_002079.jpg", np.s_[190:, 130:420]),
    ("group/2008_002470.jpg", np.s_[:135, :180]),
    ("group/2008_002470.jpg", np.s_[215:, :]),
]
HEADER = [
    *("Scenes", "Streams", "Always `lost` (%, 95% CI)", "Always `lost` after an eye (%, 95% CI)"),
    *("Frames `closed` (%)", "Frames `open` (%)"),
]


def read_regions(regions):
    return [read_image(get_data_directory() / "face" / path)[region] for path, region in regions]


def iter_office_backgrounds():
    """The wider side of every fifth BioID image, starting one eye distance beyond the eyes."""
    for label in load_labels("face/bioid")[::5]:
        image, (left_x, _), (right_x, _) = label.load_image(), label.left, label.right
        left_side = image[:, : max(int(2 * left_x - right_x), 0)]
        right_side = image[:, int(2 * right_x - left_x) :]
        yield max(left_side, right_side, key=np.size)


def simulate_pan(image, rng, noise_frames):
    """The frames of a slow pan over a random region of `image`, with sensor noise."""
    height, width = image.shape
    scale = rng.uniform(0.5, 0.9) * min(width / FRAME_SIZE[0], height / FRAME_SIZE[1])
    max_offset = np.array([width, height]) - scale * np.array(FRAME_SIZE)
    start = rng.uniform(0, max_offset)
    end = np.clip(start + rng.normal(0, 15 * scale, 2), 0, max_offset)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for (x, y), noise in zip(np.linspace(start, end, FRAME_COUNT), noise_frames, strict=True):
        to_image = np.array([[scale, 0, x], [0, scale, y]])
        crop = cv2.warpAffine(
            image, to_image, FRAME_SIZE, flags=flags, borderMode=cv2.BORDER_REFLECT
        )
        yield cv2.add(crop, noise, dtype=cv2.CV_8U)


def track_states(frames, preceding_frames=()):
    tracker = Tracker()
    states = [
        tracker.update(image, index / RATE_HZ).state
        for index, image in enumerate([*preceding_frames, *frames])
    ]
    return states[len(preceding_frames) :]


def create_row(title, state_pairs):
    """`state_pairs` has, for each stream, its states from a new tracker and those after an eye."""
    states = np.array(state_pairs)
    is_always_lost = (states == "lost").all(2)
    return [
        *(title, len(states)),
        *map(format_percentage_with_interval, is_always_lost.T),
        *(format_number(compute_percentage(states == state)) for state in ("closed", "open")),
    ]


def run_benchmark():
    rng, shape = np.random.default_rng(0), FRAME_SIZE[::-1]
    noise_frames = rng.normal(0, NOISE_SIGMA, (FRAME_COUNT, *shape)).round().astype(np.int16)
    eye_labels = load_labels("eye/teyed")[:FRAME_COUNT]
    eye_frames = [cv2.resize(label.load_image(), FRAME_SIZE) for label in eye_labels]
    images_by_title = {
        "Bricks, a cup, a rocket and fur": read_regions(OBJECT_REGIONS) * 20,
        "Offices": iter_office_backgrounds(),
        "Restaurants": read_regions(RESTAURANT_REGIONS) * 15,
        "Blank, from black to white": [
            np.full(shape, intensity, np.uint8) for intensity in range(0, 256, 17)
        ],
    }
    rows, all_state_pairs = [], []
    for title, images in images_by_title.items():
        pans = (list(simulate_pan(image, rng, noise_frames)) for image in images)
        state_pairs = [(track_states(frames), track_states(frames, eye_frames)) for frames in pans]
        rows.append(create_row(title, state_pairs))
        all_state_pairs += state_pairs
    return {"scenes": format_table(HEADER, [*rows, create_row("**All**", all_state_pairs)])}
