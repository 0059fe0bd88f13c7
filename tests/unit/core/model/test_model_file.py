import hashlib
import io
import json
import tracemalloc
import zipfile

import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids import InputError
from fedids.model import model_file
from samples import meters

FOREST, NETWORK = "forests/plain_head.json", "networks/autoencoder.onnx"


def tampered(packed, name, change, *, fix_checksum=True):
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        files = {entry: archive.read(entry) for entry in archive.namelist()}
    files[name] = change(files[name])
    if fix_checksum and name != "manifest.json":
        manifest = json.loads(files["manifest.json"])
        manifest["sha256"][name] = hashlib.sha256(files[name]).hexdigest()
        files["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for entry, content in files.items():
            archive.writestr(entry, content)
    return result.getvalue()


def test_the_file_scores_exactly_as_the_trained_model(table_run, flow_run, flow_files):
    for run, rows in ((table_run, meters(2000, seed=5)), (flow_run, flow_files[1])):
        loaded = model_file.from_bytes(run.model_bytes)
        pd.testing.assert_frame_equal(loaded.score(rows), run.model.score(rows), check_exact=True)


@given(share=st.floats(0, 0.999))
def test_a_cut_off_file_is_refused(table_run, share):
    with pytest.raises(InputError, match="damaged"):
        model_file.from_bytes(table_run.model_bytes[: int(len(table_run.model_bytes) * share)])


def test_a_changed_part_is_refused(table_run):
    with pytest.raises(InputError, match="checksum"):
        model_file.from_bytes(tampered(table_run.model_bytes, FOREST, lambda text: text + b" ", fix_checksum=False))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format_version": 99}, "newer release"), ({"classes": ["a", "b"]}, "do not fit"), ({"readouts": {}}, "damaged")],
)
def test_a_wrong_manifest_is_refused(table_run, change, cause):
    packed = tampered(table_run.model_bytes, "manifest.json", lambda text: json.dumps(json.loads(text) | change))
    with pytest.raises(InputError, match=cause):
        model_file.from_bytes(packed)


@pytest.mark.parametrize(
    ("key", "value"),
    [("left_children", 0), ("right_children", 10**6), ("split_indices", 999), ("leaf_weights", float("nan"))],
)
def test_a_malformed_forest_is_refused(table_run, key, value):
    def change(text):
        forest = json.loads(text)
        forest["learner"]["gradient_booster"]["model"]["trees"][0][key][0] = value
        return json.dumps(forest).encode()

    with pytest.raises(InputError, match="damaged"):
        model_file.from_bytes(tampered(table_run.model_bytes, FOREST, change))


def with_a_loop(graph):
    graph.node[0].op_type = "Loop"


def with_an_outside_file(graph):
    graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    graph.initializer[0].external_data.add(key="location", value="secret.bin")


@pytest.mark.parametrize(("edit", "cause"), [(with_a_loop, "not allowed"), (with_an_outside_file, "outside file")])
def test_a_network_may_only_compute(table_run, edit, cause):
    def change(content):
        network = onnx.load_model_from_string(content)
        edit(network.graph)
        return network.SerializeToString()

    with pytest.raises(InputError, match=cause):
        model_file.from_bytes(tampered(table_run.model_bytes, NETWORK, change))


def test_loading_reserves_memory_by_the_size_of_the_file(model_path):
    tracemalloc.start()
    try:
        model_file.load(model_path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50e6
