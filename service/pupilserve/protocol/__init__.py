"""Conversion of frames and results to and from protobuf messages and JSON."""
