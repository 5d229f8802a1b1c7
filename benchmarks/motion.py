"""The bundled LSTM against simple motion predictors."""

from benchmarks.data import load_labels
from benchmarks.tables import format_number, format_table
from pupilserve.evaluation.run import evaluate_models
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY

SCORE_KEYS_BY_COLUMN = {
    "LSTM (px)": "lstm_error_px",
    "Last position (px)": "hold_error_px",
    "Velocity damped by 0.6 (px)": "damped_velocity_error_px",
    "Constant velocity (px)": "constant_velocity_error_px",
}


def run_benchmark():
    scores_by_dataset = evaluate_models(load_labels("motion"), BUNDLED_MODEL_DIRECTORY)
    rows = [
        [
            name.removeprefix("motion "),
            format_number(scores["windows"], 0),
            *(format_number(scores[key], 2) for key in SCORE_KEYS_BY_COLUMN.values()),
        ]
        for name, scores in scores_by_dataset.items()
    ]
    return {"motion": format_table(["Data set", "Windows", *SCORE_KEYS_BY_COLUMN], rows)}
