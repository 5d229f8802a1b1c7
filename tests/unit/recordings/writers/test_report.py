import tracemalloc

from tests.reports import write_synthetic_report


def test_memory_does_not_grow_with_the_frame_count(tmp_path):
    write_synthetic_report(tmp_path / "r.html", 10)  # excludes one-time allocations from the peaks
    peak_bytes = []
    for frame_count in (2_000, 20_000):
        tracemalloc.start()
        write_synthetic_report(tmp_path / "r.html", frame_count)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[1] < peak_bytes[0] + 100_000  # one float64 for each frame would be 144,000
