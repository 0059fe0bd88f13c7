"""fedids beside what a user would choose instead. These need `pip install ".[benchmarks]"`."""
