"""Decodes a video's frames in presentation order, with their timestamps and corruption flags."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType

# Where two transport streams are concatenated, the demuxer flags an intact packet as corrupt. Its
# parser buffers one packet, so the DTS discontinuity appears within this many packets of the flag.
_DISCONTINUITY_LOOKAHEAD_PACKETS = 2


class DecodedFrame(NamedTuple):
    pts: int | None
    """The presentation timestamp, in the stream's time base."""
    video_frame: av.VideoFrame | None
    """None if the frame is corrupt, or was predicted from a corrupt one."""


class _PendingPacket(NamedTuple):
    """A packet whose frame the decoder has not returned yet. These sort in presentation order."""

    segment_index: int
    pts: int
    is_corrupt: bool


def decode_frames(
    packets: Iterator[av.Packet[Any]], stream: av.VideoStream
) -> Iterator[DecodedFrame]:
    if stream.codec_context.name == "mjpeg":
        # By default this decoder silently pads a truncated JPEG. Others flag concealed errors.
        stream.codec_context.options = {"err_detect": "explode"}
    return _propagate_corruption(_decode_packets(_check_packets(packets), stream))


def _check_packets(packets: Iterator[av.Packet[Any]]) -> Iterator[tuple[av.Packet[Any], bool]]:
    """Each packet, and whether some of its bytes are missing."""
    for packet in packets:
        if not packet.is_corrupt:
            yield packet, False
            continue
        window = [packet, *islice(packets, _DISCONTINUITY_LOOKAHEAD_PACKETS)]
        dts_values = [member.dts for member in window if member.dts is not None]
        is_discontinuity = dts_values != sorted(dts_values)
        yield from ((member, member.is_corrupt and not is_discontinuity) for member in window)


def _decode_packets(
    packets: Iterator[tuple[av.Packet[Any], bool]], stream: av.VideoStream
) -> Iterator[DecodedFrame]:
    codec = stream.codec_context
    # AVI stores only decoding timestamps, so these are assigned to frames in presentation order.
    is_avi = stream.container.format.name == "avi"
    pending: list[_PendingPacket] = []
    segment_index, last_dts, has_failed = 0, None, False
    for packet, is_corrupt in packets:
        pts = packet.dts if is_avi or packet.pts is None else packet.pts
        if packet.dts is not None:
            segment_index += last_dts is not None and packet.dts < last_dts
            last_dts = packet.dts
        frames: list[av.VideoFrame] | None = None
        with suppress(av.FFmpegError):
            frames = codec.decode(packet)
        if packet.size and not packet.is_discard:
            # After an error, a decoder may silently skip packets until the next keyframe.
            has_failed = frames is None or is_corrupt or (has_failed and not packet.is_keyframe)
            if frames is None and (pts is None or not codec.has_b_frames):
                yield DecodedFrame(pts, None)
            elif pts is not None:
                pending = sorted([*pending, _PendingPacket(segment_index, pts, has_failed)])
            if frames is None and is_avi:  # any pending timestamp may be that of the missing frame
                pending = [entry._replace(is_corrupt=True) for entry in pending]
        for frame in frames or ():
            if is_avi:
                skipped_count = len(pending) - len(frames or ()) - codec.reorder_depth
                index = max(skipped_count, 0) if packet.size else 0
            else:
                matches = (i for i, entry in enumerate(pending) if entry.pts == frame.pts)
                index = next(matches, len(pending))
            is_intact = not (frame.is_corrupt or frame.decode_error_flags)
            if index < len(pending):
                yield from _iter_corrupt_frames(pending[:index])
                match, pending = pending[index], pending[index + 1 :]
                yield DecodedFrame(match.pts, frame if is_intact and not match.is_corrupt else None)
            else:
                yield DecodedFrame(frame.pts, frame if is_intact else None)
    yield from _iter_corrupt_frames(pending)


def _iter_corrupt_frames(skipped: list[_PendingPacket]) -> Iterator[DecodedFrame]:
    return (DecodedFrame(entry.pts, None) for entry in skipped if entry.is_corrupt)


def _propagate_corruption(frames: Iterator[DecodedFrame]) -> Iterator[DecodedFrame]:
    """A corrupt frame invalidates the B-frames before it, and all frames up to a keyframe."""
    b_frames: list[DecodedFrame] = []
    is_corrupt = False
    for frame in frames:
        video_frame = frame.video_frame
        if video_frame and video_frame.pict_type == PictureType.B:
            b_frames.append(frame)
            continue
        is_corrupt |= video_frame is None
        yield from map(_invalidate_frame, b_frames) if is_corrupt else b_frames
        b_frames = []
        is_corrupt &= not (video_frame and video_frame.key_frame)
        yield _invalidate_frame(frame) if is_corrupt else frame
    yield from map(_invalidate_frame, b_frames) if is_corrupt else b_frames


def _invalidate_frame(frame: DecodedFrame) -> DecodedFrame:
    return DecodedFrame(frame.pts, None)
