"""The text formats: CSV, JSON lines and Zeek's logs.

To add one, write a `base.Layout` and a `find_header` for it, and have `Decoder._find_usable_header` try that. Files,
pipes and MQTT then all read it. A sensor that writes CSV or JSON lines needs none: see `fedids.flows.sensors`.
"""
