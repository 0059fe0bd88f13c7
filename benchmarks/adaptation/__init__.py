"""How the detector notices change, and how a model follows it."""
