"""A trained encoder as a checked ONNX graph, which runs without torch."""

import os
from typing import TYPE_CHECKING

import numpy as np

from fedids.features.schema import BinnedBatch
from fedids.types import Array

if TYPE_CHECKING:
    import onnx

# The runtime reports to its maker unless this is set before it is imported. Its own switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Arithmetic and reshaping only: no loops, no sub-graphs, nothing that reads a file.
_OPERATORS = {
    "Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Clip", "Concat", "Constant", "ConstantOfShape", "Conv",
    "Cos", "Div", "Einsum", "Elu", "Equal", "Erf", "Exp", "Expand", "Flatten", "GRU", "Gather", "Gemm",
    "GlobalAveragePool", "Greater", "HardSigmoid", "HardSwish", "Identity", "LSTM", "LayerNormalization", "LeakyRelu",
    "Less", "Log", "LogSoftmax", "MatMul", "Max", "MaxPool", "Min", "Mod", "Mul", "Neg", "PRelu", "Pad", "Pow", "RNN",
    "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Relu", "Reshape", "Selu", "Shape", "Sigmoid",
    "Sin", "Slice", "Softmax", "Softplus", "Split", "Sqrt", "Squeeze", "Sub", "Tanh", "Tile", "Transpose", "Unsqueeze",
    "Where",
}  # fmt: skip
_BATCH_ROWS = 1024  # Small enough to stay in the processor's cache.


class Network:
    def __init__(self, graph: bytes) -> None:
        import onnx  # Half a second, which commands that load no model are spared.
        import onnxruntime

        _check(onnx.load_model_from_string(graph))
        onnxruntime.disable_telemetry_events()  # The host program may have imported it before us.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self.graph = graph
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._reads_history = len(self._session.get_inputs()[0].shape) == 3

    def embed(self, rows: BinnedBatch) -> Array:
        """(rows, width) floats."""
        batches = (rows.take(slice(start, start + _BATCH_ROWS)) for start in range(0, max(1, len(rows)), _BATCH_ROWS))
        return np.concatenate([self._run(rows.windows() if self._reads_history else rows.dense()) for rows in batches])

    def _run(self, inputs: Array) -> Array:
        # The runtime rounds differently on a lone row, and a score must not depend on the batch that it came in.
        padded = np.pad(inputs, [(0, 2 - len(inputs))] + [(0, 0)] * (inputs.ndim - 1)) if len(inputs) < 2 else inputs
        return np.asarray(self._session.run(None, {"inputs": padded})[0][: len(inputs)])


def _check(model: "onnx.ModelProto") -> None:
    graph = model.graph
    if model.functions or graph.sparse_initializer:
        raise ValueError("a network holds functions or sparse tensors")
    if unlisted := {node.op_type for node in graph.node if node.domain or node.op_type not in _OPERATORS}:
        raise ValueError(f"a network uses the operator {min(unlisted)[:40]!r}, which is not allowed")
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    if any(a.HasField("g") or a.graphs or a.tensors or a.HasField("sparse_tensor") for a in attributes):
        raise ValueError("a network holds a nested graph or tensor")
    tensors = [*graph.initializer, *(attribute.t for attribute in attributes)]
    if any(tensor.external_data or tensor.data_location == tensor.EXTERNAL for tensor in tensors):
        raise ValueError("a network refers to an outside file")
