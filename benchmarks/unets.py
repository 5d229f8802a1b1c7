"""Four of the paper's U-nets at the `fast` width, each with the same short training budget."""

from benchmarks.data import load_labels
from benchmarks.tables import format_number, format_table
from benchmarks.variants import train_variant
from pupilserve.evaluation.scores import score_faces
from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.generators import run_inference
from pupilserve.inference.repository import ModelRepository
from pupilserve.vision.face_crop import get_eye_points
from pupilserve.vision.face_locator import FaceLocator

STEP_COUNT = 1_000
PRESETS_BY_FUSION = {
    "plain": "fast-plain",
    "channel only": "fast-channel",
    "spatial only": "fast-spatial",
    "channel, then spatial": "fast",
}
ERROR_THRESHOLDS = (0.025, 0.05)


def score_unet(labels, engine):
    """The U-net's own points, which `locate` would average with the eye network's."""
    labels = [label for label in labels if label.has_pupils]
    locator = FaceLocator(engine.repository)
    faces_by_image = (
        run_inference(locator.search_faces(label.load_image()), engine.run_model)
        for label in labels
    )
    scores = score_faces(labels, [list(map(get_eye_points, faces)) for faces in faces_by_image])
    return [scores[f"within_{threshold}_percent"] for threshold in ERROR_THRESHOLDS]


def run_benchmark():
    datasets = {"BioID": load_labels("face/bioid"), "cvpr13 val": load_labels("face/cvpr13", "val")}
    rows = []
    for fusion, preset in PRESETS_BY_FUSION.items():
        directory = train_variant("attention_unet", preset, "face/cvpr13", STEP_COUNT)
        engine = EmbeddedEngine(ModelRepository(directory))
        scores = [score for labels in datasets.values() for score in score_unet(labels, engine)]
        rows.append([fusion, *map(format_number, scores)])
    columns = [
        f"{dataset}, error ≤ {threshold} (%)"
        for dataset in datasets
        for threshold in ERROR_THRESHOLDS
    ]
    return {"unets": format_table(["Fusion", *columns], rows)}
