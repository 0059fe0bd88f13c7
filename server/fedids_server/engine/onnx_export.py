"""Turning a torch network into the ONNX graph that a model file holds."""

import io
import warnings

import numpy as np
import torch

from fedids.errors import InputError
from fedids.features.schema import WINDOW, BinnedBatch, FeatureSchema
from fedids.model.onnx_network import Network
from fedids_networks import Encoder

_OPSET = 17
_TRACED_ROWS = 2
_CHECKED_ROWS = 3  # Another number, which shows whether the trace has fixed the size of a batch.


def as_onnx(network: Encoder) -> bytes:
    """The graph from a batch of inputs to their embeddings. It leaves the network in evaluation mode."""
    row_shape = (WINDOW, network.inputs) if network.reads_history else (network.inputs,)
    graph = io.BytesIO()
    # The newer exporter takes seconds, and writes this machine's source paths into the file.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.zeros((_TRACED_ROWS, *row_shape)),),
            graph,  # type: ignore[arg-type]
            input_names=["inputs"],
            output_names=["embedding"],
            dynamic_axes={"inputs": {0: "rows"}, "embedding": {0: "rows"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    return graph.getvalue()


def embedding_width(network: Network, feature_schema: FeatureSchema) -> int:
    """How many values an exported network gives for each row, found by running it."""
    blank_rows = np.zeros((_CHECKED_ROWS, len(feature_schema.columns)), np.uint8)
    return int(network.embed(BinnedBatch(feature_schema, blank_rows)).shape[1])


def check_exportable(network: Encoder, feature_schema: FeatureSchema) -> None:
    """Raise `InputError` unless a user's network can be exported, loaded and run."""
    try:
        embedding_width(Network(as_onnx(network)), feature_schema)
    except Exception as error:  # It is somebody else's code, which may raise anything.
        raise InputError(f"it cannot be run from a model file: {str(error).splitlines()[0][:200]}") from error
