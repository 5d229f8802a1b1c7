"""Seeded sampling and augmentation of each network's training data. An unknown label is NaN."""
