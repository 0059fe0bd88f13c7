"""From input records to binned features. Training and detection share this path.

    records --Extractor--> FeatureBatch --Binner--> BinnedBatch --> a model's members

`versions.py` lists the features that fedids computes itself, and says how to add one.
"""
