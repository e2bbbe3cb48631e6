"""Builds the cases of the mask and tracking benchmarks, for the evaluator to run and score."""
