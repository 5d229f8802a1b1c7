"""The inputs: frames, their timestamps and calibration targets."""
