"""Renders the page's demo video, examples/eye.png and the README's image."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import pupilserve
from pupilserve.recordings.frames import Frame
from pupilserve.recordings.writers.overlay import VideoWriter, draw_overlay
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.gaze_clip import DEMO_CLIP
from pupilserve.synthetic.style import Pose, Style

ROOT = Path(__file__).parents[1]
PAGE_DIRECTORY = ROOT / "service/pupilserve/gateway/page"
README_EYES = [
    (Style(), Pose(0.5, -0.1)),
    (
        Style(has_glasses=True, reflection_count=2, iris_radius_px=40, skin_intensity=0.45),
        Pose(-0.3, 0.1, 0.3),
    ),
    (Style(mascara=0.8, lash_lift=-0.3, lash_count=90), Pose(0.1, 0.1, 0.45, 0.72)),
    (Style(slant_x=0.5, pupil_intensity=0.8, skin_intensity=0.5), Pose(0.7, 0)),
]

clip = replace(DEMO_CLIP, side_px=288)
with closing(VideoWriter(PAGE_DIRECTORY / "demo.mp4", quality_crf=22)) as writer:
    for image, timestamp_s, _ in clip.render_frames():
        writer.write_frame(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), timestamp_s)
(PAGE_DIRECTORY / "demo.json").write_text(
    json.dumps({"focal_px": clip.focal_px, "targets": clip.get_target_rows()}) + "\n"
)

images = [Eye(style, seed).render_frame(pose)[0] for seed, (style, pose) in enumerate(README_EYES)]
cv2.imwrite(str(ROOT / "examples/eye.png"), images[0])
tiles = [draw_overlay(Frame(image, 0), pupilserve.Tracker().update(image, 0)) for image in images]
cv2.imwrite(str(ROOT / "docs/eyes.jpg"), np.hstack(tiles))
