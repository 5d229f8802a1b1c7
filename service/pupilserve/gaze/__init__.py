"""The 3D eye model, target collection and gaze mapping. The input is ellipses, never pixels."""
