"""`pupilserve evaluate` on spreadsheet CSV dialects and on the public datasets' layouts."""

import errno
import json
import math
import os

import pytest

from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.face import render_face
from pupilserve.synthetic.style import Pose, Style
from tests.support import encode_image, run_command, write_video

# Row 2 is offset by 3 px and is 10% too small, and row 3 is offset by 10 px. Rows 4 and 6 have
# the wrong `visible`.
LABELS = """file,split,x,y,semi_major,semi_minor,angle_deg,visible
images/open.png,test,159.5,119.5,19.0,19.0,0,1
images/open.png,test,162.5,119.5,17.27,17.27,0,1
images/open.png,test,169.5,119.5,15.0,15.0,0,1
images/closed.png,test,159.5,119.5,,,,1
images/closed.png,test,,,,,,0
images/open.png,test,,,,,,0
images/closed.png,train,1.5,1.5,,,,1
"""
DIALECTS = {
    "BOM and CRLF": "\ufeff" + LABELS.replace("\n", "\r\n"),
    "semicolons and decimal commas": LABELS.replace(",", ";")
    .replace(".", ",")
    .replace(",png", ".png"),
    "quoted decimal commas": LABELS.replace("159.5", '"159,5"'),
    "tabs": LABELS.replace(",", "\t"),
    "blank rows and a title": "My labels\n\n" + LABELS.replace("\n", "\n,,,,,,,\n\n"),
    "letter case and spaces": LABELS.replace("file,split,x,y", "File, Split ,X,Y").replace(
        "test", "TEST"
    ),
    "words in the header": LABELS.replace("semi_major,semi_minor", "Semi major,Semi-minor"),
    "booleans": LABELS.replace(",1\n", ",TRUE\n").replace(",0\n", ",False\n"),
    "backslashes": LABELS.replace("/", "\\"),
}
INVALID_LABELS_BY_MESSAGE = {
    "line 2 has more cells": LABELS.replace("159.5", "159,5").encode(),
    "line 3: x must be a number, not '#REF!'": LABELS.replace("162.5", "#REF!").encode(),
    "line 2: split must be one of": LABELS.replace("test", "testing").encode(),
    "line 6: x and y are required": LABELS.replace(",,0\n", ",,1\n").encode(),
    "no header with the columns file": LABELS.replace("file", "name").encode(),
    "not UTF-8": LABELS.encode("utf-16"),
    "missing.png: No such file": LABELS.replace("closed", "missing").encode(),
}


@pytest.fixture
def dataset(tmp_path):
    for name, lid in (("open", 1), ("closed", 0)):
        write_file(
            tmp_path / f"images/{name}.png",
            encode_image(Eye().render_frame(Pose(lid_opening=lid))[0]),
        )
    return tmp_path


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def evaluate_dataset(directory):
    output = run_command("evaluate", directory, "--json").stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("text", [LABELS, *DIALECTS.values()], ids=["standard", *DIALECTS])
def test_csv_dialects_give_the_same_scores(dataset, text):
    write_file(dataset / "labels.csv", text)
    (scores,) = evaluate_dataset(dataset)
    names = ("images", "dr5_percent", "dr2_percent", "false_pupils_percent")
    assert [scores[name] for name in names] == [6, 50, 25, 50]
    assert scores["median_centre_error_px"] == pytest.approx(3, abs=0.15)
    assert scores["median_diameter_error_percent"] == pytest.approx(10, abs=1)


@pytest.mark.parametrize("message", INVALID_LABELS_BY_MESSAGE)
def test_invalid_label_file_reports_the_cause(dataset, message):
    write_file(dataset / "labels.csv", INVALID_LABELS_BY_MESSAGE[message])
    assert message in run_command("evaluate", dataset, status=1).stderr


def test_inaccessible_dataset_reports_the_os_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert os.strerror(errno.ELOOP) in run_command("evaluate", tmp_path / "loop", status=1).stderr


def test_face_scores_use_the_larger_error_and_count_an_undetected_face(dataset):
    image, ((left_x, y), (right_x, _)) = render_face()
    write_file(dataset / "face.png", encode_image(image))
    rows = [f"face.png,{left_x},{y},{right_x},{y + offset_px}" for offset_px in (0, 7.5, 17)]
    text = "\n".join(["file,left_x,left_y,right_x,right_y", *rows, "images/closed.png,1,1,9,1"])
    write_file(dataset / "labels.csv", text)
    (scores,) = evaluate_dataset(dataset)
    percentages = [scores[f"within_{threshold}_percent"] for threshold in (0.025, 0.05, 0.1, 0.25)]
    assert percentages == [25, 25, 50, 75]


def test_tracking_uses_timestamp_order_not_row_order(dataset):
    rows = []
    for index in range(12):
        image, truth = Eye().render_frame(Pose(index / 20))
        write_file(dataset / f"{index}.png", encode_image(image))
        rows += [f"{index}.png,{truth.x},{truth.y},{subject},{index / 100}" for subject in "ab"]

    def evaluate_rows(rows, status=0):
        write_file(dataset / "labels.csv", "\n".join(["file,x,y,subject,t_s", *rows]))
        return run_command("evaluate", dataset, "--json", "--mode=fixed", status=status)

    assert evaluate_rows(rows[::-1]).stdout == evaluate_rows(rows[::2] + rows[1::2]).stdout
    assert "have the same t_s" in evaluate_rows(rows + rows[:1], status=1).stderr


def test_blink_videos_can_be_evaluated_and_trained_on(tmp_path):
    images_by_lid = {lid: render_face(lid_openings=(lid, lid))[0] for lid in (0, 1)}
    closed_indices, blink_by_index = (5, 6, 7, 25, 26, 27), {5: 1, 6: 1, 7: 1, 15: 2, 16: 2}
    frames = ((images_by_lid[index not in closed_indices], index / 30) for index in range(30))
    write_video(tmp_path / "a.mp4", frames)
    corners = "246,200,294,200,346,200,394,200"
    rows = [
        f"a.mp4,{index},{index / 30},{blink_by_index.get(index, '')},"
        f"{int(index in blink_by_index)},{corners}"
        for index in range(30)
    ]
    header = "file,frame,t_s,blink,closed,x0,y0,x1,y1,x2,y2,x3,y3"
    write_file(tmp_path / "frames.csv", "\n".join([header, *rows]))
    (scores,) = evaluate_dataset(tmp_path)
    counts = [scores[name] for name in ("found_blinks", "missed_blinks", "false_blinks")]
    assert (counts, scores["f1"]) == ([1, 1, 1], 0.5)
    run_command("train", "face_eye", "--data=.", "--steps=2", "--batch-size=4", cwd=tmp_path)
    metadata = json.loads((tmp_path / "models/face_eye/model.json").read_text())
    assert metadata["data"] == {tmp_path.name: 30}


def write_lpw(directory):
    for subject in ("1", "2"):
        renders = [Eye().render_frame(Pose(index / 20)) for index in range(14)]
        text = "".join(f"{truth.x} {truth.y}\n" for _, truth in renders)
        write_file(directory / subject / "4.txt", text)
        frames = ((image, index / 95) for index, (image, _) in enumerate(renders))
        write_video(directory / "video.mp4", frames).rename(directory / subject / "4.avi")


def write_swirski(directory):
    text = ""
    for index in (3, 20):
        image, truth = Eye(Style(slant_x=0.5)).render_frame(Pose(index / 40))
        write_file(directory / f"p1-left/frames/{index}-eye.png", encode_image(image))
        axes, angle_rad = f"{truth.semi_major} {truth.semi_minor}", math.radians(truth.angle_deg)
        text += f"{index} | {truth.x} {truth.y} {axes} {angle_rad}\n"
    write_file(directory / "p1-left/pupil-ellipses.txt", text)


def write_bioid(directory):
    image, (left, right) = render_face()
    write_file(directory / "BioID_0000.pgm", encode_image(image, ".pgm"))
    coordinates = "\t".join(str(round(value + 0.5)) for value in (*right, *left))
    write_file(directory / "BioID_0000.eye", f"#LX\tLY\tRX\tRY\r\n{coordinates}\r\n")


def write_gi4e(directory):
    image, ((left_x, y), (right_x, _)) = render_face()
    write_file(directory / "images/001_01.png", encode_image(image))
    x_coordinates = [right_x + 22, right_x, right_x - 26, left_x + 22, left_x, left_x - 26]
    text = "001_01.png\t" + "".join(f"{x}\t{y}\t" for x in x_coordinates) + "\n"
    for name in ("image_labels.txt", "001_image_labels.txt"):
        write_file(directory / "labels" / name, text)


@pytest.mark.parametrize(
    ("write_dataset", "model", "expected"),
    [
        (write_lpw, "vcf_crop", {"images": 28, "dr2_percent": 100}),
        (write_swirski, "vcf_crop", {"images": 2, "dr2_percent": 100}),
        (write_bioid, "attention_unet", {"images": 1, "within_0.025_percent": 100}),
        (write_gi4e, "attention_unet", {"images": 1, "within_0.025_percent": 100}),
    ],
)
def test_public_dataset_layouts_can_be_evaluated_and_trained_on(
    tmp_path, write_dataset, model, expected
):
    write_dataset(tmp_path / "set")
    assert expected.items() <= evaluate_dataset(tmp_path / "set")[0].items()
    run_command("train", model, "--data=set", "--steps=2", "--batch-size=4", cwd=tmp_path)
    metadata = json.loads((tmp_path / "models" / model / "model.json").read_text())
    assert metadata["data"] == {"set": expected["images"]}
