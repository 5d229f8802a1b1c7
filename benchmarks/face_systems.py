"""`runner.System` factories for faces. Each imports what only its environment has."""

import math

IRIS_LANDMARKS = (468, 473)
# For each eye: its corners, then two pairs of upper and lower lid points (Soukupová and Čech 2016).
EYELID_LANDMARKS = (((33, 133), (160, 144), (158, 153)), ((362, 263), (385, 380), (387, 373)))


def create_pupilserve_locator():
    import pupilserve
    from pupilserve.vision.face_crop import get_eye_points

    return lambda image, _: pupilserve.locate(image), lambda faces: list(map(get_eye_points, faces))


def create_pupilserve_tracker():
    import pupilserve

    return pupilserve.Tracker(face=True).update, lambda result: result


def create_mediapipe_locator():
    """Its result is each face's two iris centres, from left to right."""

    def get_iris_centres(output):
        return [sorted(face[index] for index in IRIS_LANDMARKS) for face in _get_landmarks(output)]

    return _create_face_mesh(static_image_mode=True, refine_landmarks=True), get_iris_centres


def create_mediapipe_tracker(with_irises=True):
    """Its result is both eyes' aspect ratios, or None without a face."""

    def compute_aspect_ratios(output):
        if not (faces := _get_landmarks(output)):
            return None
        distances = [
            [math.dist(faces[0][start], faces[0][end]) for start, end in eye]
            for eye in EYELID_LANDMARKS
        ]
        return [sum(heights) / (2 * width) for width, *heights in distances]

    process_frame = _create_face_mesh(static_image_mode=False, refine_landmarks=with_irises)
    return process_frame, compute_aspect_ratios


def _create_face_mesh(**options):
    import cv2
    from mediapipe.python.solutions.face_mesh import FaceMesh

    mesh = FaceMesh(**options)
    return lambda image, _: (image.shape, mesh.process(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)))


def _get_landmarks(output):
    """Each face's landmarks in pixels, with the origin at the first pixel's centre."""
    (height, width, *_), mesh_result = output
    return [
        [(point.x * width - 0.5, point.y * height - 0.5) for point in face.landmark]
        for face in mesh_result.multi_face_landmarks or []
    ]
