"""Events and measures over a sequence of observations: closures and PERCLOS."""
