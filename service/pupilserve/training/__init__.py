"""Training and export of the networks. This is the only package that imports torch."""
