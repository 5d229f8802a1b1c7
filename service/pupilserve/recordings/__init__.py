"""Tracking recordings: `sources` decode frames, `process` tracks them and `writers` save rows."""
