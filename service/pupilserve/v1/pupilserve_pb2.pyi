from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MODE_UNSPECIFIED: _ClassVar[Mode]
    MODE_ADAPTIVE: _ClassVar[Mode]
    MODE_FIXED: _ClassVar[Mode]
    MODE_DETECT: _ClassVar[Mode]

class Source(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SOURCE_UNSPECIFIED: _ClassVar[Source]
    SOURCE_DETECTED: _ClassVar[Source]
    SOURCE_PREDICTED: _ClassVar[Source]
    SOURCE_DROPPED: _ClassVar[Source]
    SOURCE_REJECTED: _ClassVar[Source]

class EyeState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EYE_STATE_UNSPECIFIED: _ClassVar[EyeState]
    EYE_STATE_OPEN: _ClassVar[EyeState]
    EYE_STATE_CLOSED: _ClassVar[EyeState]
    EYE_STATE_LOST: _ClassVar[EyeState]
MODE_UNSPECIFIED: Mode
MODE_ADAPTIVE: Mode
MODE_FIXED: Mode
MODE_DETECT: Mode
SOURCE_UNSPECIFIED: Source
SOURCE_DETECTED: Source
SOURCE_PREDICTED: Source
SOURCE_DROPPED: Source
SOURCE_REJECTED: Source
EYE_STATE_UNSPECIFIED: EyeState
EYE_STATE_OPEN: EyeState
EYE_STATE_CLOSED: EyeState
EYE_STATE_LOST: EyeState

class Image(_message.Message):
    __slots__ = ("encoded", "raw")
    ENCODED_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    encoded: bytes
    raw: RawImage
    def __init__(self, encoded: _Optional[bytes] = ..., raw: _Optional[_Union[RawImage, _Mapping]] = ...) -> None: ...

class RawImage(_message.Message):
    __slots__ = ("pixels", "width", "height", "channels", "bytes_per_sample")
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    BYTES_PER_SAMPLE_FIELD_NUMBER: _ClassVar[int]
    pixels: bytes
    width: int
    height: int
    channels: int
    bytes_per_sample: int
    def __init__(self, pixels: _Optional[bytes] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., channels: _Optional[int] = ..., bytes_per_sample: _Optional[int] = ...) -> None: ...

class TrackRequest(_message.Message):
    __slots__ = ("config", "frame")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    config: TrackConfig
    frame: Frame
    def __init__(self, config: _Optional[_Union[TrackConfig, _Mapping]] = ..., frame: _Optional[_Union[Frame, _Mapping]] = ...) -> None: ...

class TrackBatch(_message.Message):
    __slots__ = ("config", "frames")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    config: TrackConfig
    frames: _containers.RepeatedCompositeFieldContainer[Frame]
    def __init__(self, config: _Optional[_Union[TrackConfig, _Mapping]] = ..., frames: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ...) -> None: ...

class TrackResults(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[TrackResult]
    def __init__(self, results: _Optional[_Iterable[_Union[TrackResult, _Mapping]]] = ...) -> None: ...

class TrackConfig(_message.Message):
    __slots__ = ("mode", "face", "predictions", "mm_per_px", "perclos_window_s", "live", "first_frame", "roi", "focal_px", "calibration", "checkpoint", "catch_up_frames")
    MODE_FIELD_NUMBER: _ClassVar[int]
    FACE_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    MM_PER_PX_FIELD_NUMBER: _ClassVar[int]
    PERCLOS_WINDOW_S_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    FIRST_FRAME_FIELD_NUMBER: _ClassVar[int]
    ROI_FIELD_NUMBER: _ClassVar[int]
    FOCAL_PX_FIELD_NUMBER: _ClassVar[int]
    CALIBRATION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    CATCH_UP_FRAMES_FIELD_NUMBER: _ClassVar[int]
    mode: Mode
    face: bool
    predictions: int
    mm_per_px: float
    perclos_window_s: float
    live: bool
    first_frame: int
    roi: Region
    focal_px: float
    calibration: str
    checkpoint: bytes
    catch_up_frames: int
    def __init__(self, mode: _Optional[_Union[Mode, str]] = ..., face: _Optional[bool] = ..., predictions: _Optional[int] = ..., mm_per_px: _Optional[float] = ..., perclos_window_s: _Optional[float] = ..., live: _Optional[bool] = ..., first_frame: _Optional[int] = ..., roi: _Optional[_Union[Region, _Mapping]] = ..., focal_px: _Optional[float] = ..., calibration: _Optional[str] = ..., checkpoint: _Optional[bytes] = ..., catch_up_frames: _Optional[int] = ...) -> None: ...

class Region(_message.Message):
    __slots__ = ("x", "y", "width", "height")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    x: int
    y: int
    width: int
    height: int
    def __init__(self, x: _Optional[int] = ..., y: _Optional[int] = ..., width: _Optional[int] = ..., height: _Optional[int] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("image", "timestamp_s", "target", "wants_checkpoint")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_S_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    WANTS_CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    image: Image
    timestamp_s: float
    target: Gaze
    wants_checkpoint: bool
    def __init__(self, image: _Optional[_Union[Image, _Mapping]] = ..., timestamp_s: _Optional[float] = ..., target: _Optional[_Union[Gaze, _Mapping]] = ..., wants_checkpoint: _Optional[bool] = ...) -> None: ...

class TrackResult(_message.Message):
    __slots__ = ("frame", "timestamp_s", "source", "pupil", "face", "error", "state", "openness", "perclos", "speed_px_s", "diameter_mm", "closure", "size_valid", "closed_for_s", "optical_axis", "eye_centre_mm", "gaze", "calibration", "calibration_problem", "new_person", "state_lost", "checkpoint")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_S_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PUPIL_FIELD_NUMBER: _ClassVar[int]
    FACE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    OPENNESS_FIELD_NUMBER: _ClassVar[int]
    PERCLOS_FIELD_NUMBER: _ClassVar[int]
    SPEED_PX_S_FIELD_NUMBER: _ClassVar[int]
    DIAMETER_MM_FIELD_NUMBER: _ClassVar[int]
    CLOSURE_FIELD_NUMBER: _ClassVar[int]
    SIZE_VALID_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FOR_S_FIELD_NUMBER: _ClassVar[int]
    OPTICAL_AXIS_FIELD_NUMBER: _ClassVar[int]
    EYE_CENTRE_MM_FIELD_NUMBER: _ClassVar[int]
    GAZE_FIELD_NUMBER: _ClassVar[int]
    CALIBRATION_FIELD_NUMBER: _ClassVar[int]
    CALIBRATION_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    NEW_PERSON_FIELD_NUMBER: _ClassVar[int]
    STATE_LOST_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    frame: int
    timestamp_s: float
    source: Source
    pupil: Pupil
    face: Face
    error: str
    state: EyeState
    openness: float
    perclos: float
    speed_px_s: float
    diameter_mm: float
    closure: Closure
    size_valid: bool
    closed_for_s: float
    optical_axis: Vector
    eye_centre_mm: Vector
    gaze: Gaze
    calibration: str
    calibration_problem: str
    new_person: bool
    state_lost: bool
    checkpoint: bytes
    def __init__(self, frame: _Optional[int] = ..., timestamp_s: _Optional[float] = ..., source: _Optional[_Union[Source, str]] = ..., pupil: _Optional[_Union[Pupil, _Mapping]] = ..., face: _Optional[_Union[Face, _Mapping]] = ..., error: _Optional[str] = ..., state: _Optional[_Union[EyeState, str]] = ..., openness: _Optional[float] = ..., perclos: _Optional[float] = ..., speed_px_s: _Optional[float] = ..., diameter_mm: _Optional[float] = ..., closure: _Optional[_Union[Closure, _Mapping]] = ..., size_valid: _Optional[bool] = ..., closed_for_s: _Optional[float] = ..., optical_axis: _Optional[_Union[Vector, _Mapping]] = ..., eye_centre_mm: _Optional[_Union[Vector, _Mapping]] = ..., gaze: _Optional[_Union[Gaze, _Mapping]] = ..., calibration: _Optional[str] = ..., calibration_problem: _Optional[str] = ..., new_person: _Optional[bool] = ..., state_lost: _Optional[bool] = ..., checkpoint: _Optional[bytes] = ...) -> None: ...

class Vector(_message.Message):
    __slots__ = ("x", "y", "z")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    Z_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    z: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ..., z: _Optional[float] = ...) -> None: ...

class Gaze(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class Pupil(_message.Message):
    __slots__ = ("x", "y", "radius", "semi_major", "semi_minor", "angle_deg", "confidence")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    RADIUS_FIELD_NUMBER: _ClassVar[int]
    SEMI_MAJOR_FIELD_NUMBER: _ClassVar[int]
    SEMI_MINOR_FIELD_NUMBER: _ClassVar[int]
    ANGLE_DEG_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    radius: float
    semi_major: float
    semi_minor: float
    angle_deg: float
    confidence: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ..., radius: _Optional[float] = ..., semi_major: _Optional[float] = ..., semi_minor: _Optional[float] = ..., angle_deg: _Optional[float] = ..., confidence: _Optional[float] = ...) -> None: ...

class Closure(_message.Message):
    __slots__ = ("kind", "start_s", "duration_s", "unfinished")
    KIND_FIELD_NUMBER: _ClassVar[int]
    START_S_FIELD_NUMBER: _ClassVar[int]
    DURATION_S_FIELD_NUMBER: _ClassVar[int]
    UNFINISHED_FIELD_NUMBER: _ClassVar[int]
    kind: str
    start_s: float
    duration_s: float
    unfinished: bool
    def __init__(self, kind: _Optional[str] = ..., start_s: _Optional[float] = ..., duration_s: _Optional[float] = ..., unfinished: _Optional[bool] = ...) -> None: ...

class Box(_message.Message):
    __slots__ = ("x", "y", "width", "height")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    width: float
    height: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ..., width: _Optional[float] = ..., height: _Optional[float] = ...) -> None: ...

class FaceEye(_message.Message):
    __slots__ = ("x", "y", "confidence", "openness")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    OPENNESS_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    confidence: float
    openness: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ..., confidence: _Optional[float] = ..., openness: _Optional[float] = ...) -> None: ...

class Face(_message.Message):
    __slots__ = ("box", "image_left", "image_right", "confidence")
    BOX_FIELD_NUMBER: _ClassVar[int]
    IMAGE_LEFT_FIELD_NUMBER: _ClassVar[int]
    IMAGE_RIGHT_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    box: Box
    image_left: FaceEye
    image_right: FaceEye
    confidence: float
    def __init__(self, box: _Optional[_Union[Box, _Mapping]] = ..., image_left: _Optional[_Union[FaceEye, _Mapping]] = ..., image_right: _Optional[_Union[FaceEye, _Mapping]] = ..., confidence: _Optional[float] = ...) -> None: ...

class DetectEyeRequest(_message.Message):
    __slots__ = ("image",)
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    image: Image
    def __init__(self, image: _Optional[_Union[Image, _Mapping]] = ...) -> None: ...

class DetectEyeResponse(_message.Message):
    __slots__ = ("width", "height", "pupil")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    PUPIL_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    pupil: Pupil
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., pupil: _Optional[_Union[Pupil, _Mapping]] = ...) -> None: ...

class LocateFacesRequest(_message.Message):
    __slots__ = ("image", "boxes", "min_face_px")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    MIN_FACE_PX_FIELD_NUMBER: _ClassVar[int]
    image: Image
    boxes: _containers.RepeatedCompositeFieldContainer[Box]
    min_face_px: float
    def __init__(self, image: _Optional[_Union[Image, _Mapping]] = ..., boxes: _Optional[_Iterable[_Union[Box, _Mapping]]] = ..., min_face_px: _Optional[float] = ...) -> None: ...

class LocateFacesResponse(_message.Message):
    __slots__ = ("width", "height", "faces")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    FACES_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    faces: _containers.RepeatedCompositeFieldContainer[Face]
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., faces: _Optional[_Iterable[_Union[Face, _Mapping]]] = ...) -> None: ...
