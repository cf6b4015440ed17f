"""Benchmarks, and the harness that they share.

Run each from the repository root on an idle machine, as `python -m benchmarks.speed.NAME` or
`python -m benchmarks.studies.NAME`.
"""
