"""Accuracy metrics of models on labelled datasets."""
