"""The models that a federation is compared with. They see the sites' rows in the clear."""
