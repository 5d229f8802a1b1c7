"""The HTML report of `track`, in a real browser."""

import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from pupilserve.synthetic.face import render_face
from pupilserve.synthetic.gaze_clip import GazeClip
from tests.browser import PHONE_VIEWPORT, is_within_viewport, launch_chromium, open_checked_page
from tests.reports import OUTLIER_FRAME, RATE_HZ, write_synthetic_report
from tests.support import encode_image, parse_csv_rows, write_video

# Whether anything is drawn in the first lane of events, at each fraction of the plot's width.
HAS_EVENT_SCRIPT = """(fractions) => {
  const canvas = document.querySelector("#traces canvas");
  const plot = document.querySelector(".u-over");
  return fractions.map((fraction) => {
    const at = [plot.offsetLeft + fraction * plot.offsetWidth, plot.offsetTop + 8];
    const [x, y] = at.map((px) => px * devicePixelRatio);
    return canvas.getContext("2d").getImageData(x, y, 1, 1).data[3] > 100;
  });
}"""


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with open_checked_page(browser, offline=True) as page:
        yield page


@pytest.fixture(scope="module")
def long_report_path(tmp_path_factory):
    return write_synthetic_report(tmp_path_factory.mktemp("report") / "long.html", 1800 * RATE_HZ)


def open_report(page, path):
    page.goto(path.as_uri())
    expect(page.locator("#view")).to_contain_text(" to ")


@pytest.fixture
def track_and_open_report(page, run_track, tmp_path):
    def track_and_open_report(*arguments, status=0):
        """Runs the command, opens its report, and returns the table's rows."""
        run_track(*arguments, "-o", "table.csv", "--report", "report.html", status=status)
        open_report(page, tmp_path / "report.html")
        return parse_csv_rows((tmp_path / "table.csv").read_text("utf-8-sig"))

    return track_and_open_report


def read_statistic(page, title):
    return page.locator(f"dt:text-matches('^{title}') + dd").all_inner_texts()


def read_view_range_s(page):
    times = re.findall(r"(\d+):([\d.]+)", page.inner_text("#view"))
    return [60 * int(minutes) + float(seconds) for minutes, seconds in times]


def find_plot(page, title):
    return page.locator("#traces figure", has_text=title).first


def read_plot_value(page, title, at_s):
    """Moves the mouse to a time on a plot, and returns that plot's caption."""
    area, (start_s, end_s) = find_plot(page, title).locator(".u-over"), read_view_range_s(page)
    x = area.bounding_box()["width"] * (at_s - start_s) / (end_s - start_s)
    area.hover(position={"x": x, "y": 10})
    return find_plot(page, title).locator("figcaption").inner_text().split("\n")[1:]


def test_a_long_report_lists_every_closure_and_zooms_to_single_frames(page, long_report_path):
    open_report(page, long_report_path)
    assert "stopped early: the <b>power</b> failed" in page.inner_text("body")
    assert (read_statistic(page, "Blinks"), page.locator("#closures tbody tr").count()) == (
        ["720"],
        720,
    )
    assert read_view_range_s(page) == [0, 1800]

    page.click("#closures tbody tr:last-child a")
    start_s, end_s = read_view_range_s(page)
    fractions = [(at_s - start_s) / (end_s - start_s) for at_s in (1797.4, 1797.68, 1797.9)]
    page.wait_for_function(f"(fractions) => ({HAS_EVENT_SCRIPT})(fractions)[1]", arg=fractions)
    assert page.evaluate(HAS_EVENT_SCRIPT, fractions) == [False, True, False]

    find_plot(page, "Diameter").locator(".u-over").dblclick()
    outlier_s = OUTLIER_FRAME / RATE_HZ
    for radius_s in (40, 1):
        read_plot_value(page, "Diameter", outlier_s - radius_s)
        page.mouse.down()
        read_plot_value(page, "Diameter", outlier_s + radius_s)
        page.mouse.up()
    assert np.diff(read_view_range_s(page)) < 3
    sizes = [read_plot_value(page, "Diameter", outlier_s + step / RATE_HZ) for step in (-1, 0, 1)]
    assert sizes == [["40.00"], ["47.00"], ["40.00"]]
    assert read_plot_value(page, "Events", outlier_s) == [f"25:01.333, frame {OUTLIER_FRAME}"]


def test_pinch_zoom_on_a_phone(browser, long_report_path):
    with open_checked_page(
        browser, viewport=PHONE_VIEWPORT, has_touch=True, is_mobile=True
    ) as page:
        open_report(page, long_report_path)
        assert is_within_viewport(page)
        area = find_plot(page, "Diameter").locator(".u-over")
        area.scroll_into_view_if_needed()
        y, touches = area.bounding_box()["y"] + 40, page.context.new_cdp_session(page)
        for phase, xs in (("Start", (180, 220)), ("Move", (150, 250)), ("Move", (120, 280))):
            points = [{"x": x, "y": y, "id": finger} for finger, x in enumerate(xs)]
            touches.send(
                "Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": points}
            )
        expect(page.locator("#view")).to_have_text(re.compile(r"^1[01]:\d\d to 1[89]:"))
        assert np.diff(read_view_range_s(page)) == pytest.approx(1800 / 4, abs=5)


def test_two_eyes_with_a_gap_a_corrupt_frame_and_an_unfinished_closure_match_the_table(
    page, track_and_open_report, frames, tmp_path
):
    (directory := tmp_path / "<img src=x onerror=alert(1)>").mkdir()
    images = [image for image, _ in frames[40:100] + frames[55:69] + [frames[68]] * 40]
    for number, image in enumerate(images):
        content = b"damaged" if number == 5 else encode_image(np.hstack([image, image]), ".pgm")
        (directory / f"{number}.pgm").write_bytes(content)
    times_s = 50 + np.arange(len(images)) / 60 + 2 * (np.arange(len(images)) >= 10)
    np.save(tmp_path / "times.npy", times_s)
    regions = ("--roi=0,0,320,240", "--roi=320,0,320,240")
    rows = track_and_open_report(
        directory, "--timestamps", tmp_path / "times.npy", *regions, status=1
    )

    assert page.locator(".gallery ellipse").count() >= 4
    assert page.inner_text("h1").endswith(directory.name)
    assert (read_statistic(page, "Blinks"), read_statistic(page, "Long closures")) == (
        ["1", "1"],
        ["1", "1"],
    )
    second_summary = page.locator(".summary").nth(1).text_content()
    for expected_text in (
        "times.npy",
        "50.000 s",
        "320 x 240 px from (320, 0)",
        "1 gap",
        "2.0 s",
        "5.pgm",
    ):
        assert expected_text in second_summary
    closure_cells = [
        row.split("\t") for row in page.locator("#closures tbody tr").all_inner_texts()
    ]
    closures = [row for row in rows if row["closure_start_s"]]
    assert [row[2] for row in closure_cells] == ["blink"] * 2 + ["long closure, unfinished"] * 2
    for (start, duration, *_), row in zip(closure_cells, closures, strict=True):
        assert float(start[2:]) == pytest.approx(float(row["closure_start_s"]) - 50, abs=0.001)
        assert float(duration[-5:]) == pytest.approx(float(row["closure_duration_s"]), abs=0.001)
    assert [text.split()[1] for text in read_plot_value(page, "Diameter", 1.1)] == ["none", "none"]


def test_gaze_and_millimetres_match_the_table(page, track_and_open_report, tmp_path):
    clip = GazeClip(rate_hz=10, target_duration_s=1, viewing_duration_s=1)
    video = write_video(
        tmp_path / "eye.mp4", [(image, at_s) for image, at_s, _ in clip.render_frames()]
    )
    targets = [f"{n},{n + 1},{x},{y}" for n, (x, y) in enumerate(clip.targets)]
    (tmp_path / "targets.csv").write_text("\n".join(["start_s,end_s,x,y", *targets]))
    flags = ("--focal-px", clip.focal_px, "--targets", tmp_path / "targets.csv")
    row = track_and_open_report(video, *flags)[91]
    assert "The calibration's leave-one-out error" in page.inner_text(".summary")
    for title, column in (("Gaze x", "gaze_x"), ("Gaze y", "gaze_y"), ("(mm)", "diameter_mm")):
        assert float(*read_plot_value(page, title, 9.1)) == pytest.approx(
            float(row[column]), abs=0.02
        )


def test_a_face_has_openness_plots_and_thumbnails_of_its_eyes(
    page, track_and_open_report, tmp_path
):
    (face, pupils), (closed_face, _) = render_face(), render_face(lid_openings=(0, 0))
    images = [face] * 6 + [closed_face] * 4 + [face] * 6
    video = write_video(tmp_path / "face.mp4", [(i, n / 30) for n, i in enumerate(images)])
    track_and_open_report(video, "--face")
    openness = [float(text.split()[-1]) for text in read_plot_value(page, "Openness", 0.1)]
    assert [value > 0.3 for value in openness] == [True, True]
    assert read_statistic(page, "Blinks") == ["1"]
    assert page.inner_text("#closures tbody").split() == ["0:00.200", "0.133", "blink"]
    x, y, width, height = map(float, page.get_attribute(".gallery svg", "viewBox").split())
    assert all(x < px < x + width and y < py < y + height for px, py in pupils)
    assert width < 2.5 * math.dist(*pupils)
