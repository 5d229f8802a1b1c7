"""Single-frame processing: pupil detectors, the edge fit and faces."""
