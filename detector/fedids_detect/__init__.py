"""The detector that runs at a site: it reads live input, scores it, raises alerts and watches for drift.

`pipeline` is the entry point of `fedids detect`, and `calibration` that of `fedids calibrate`.
"""
