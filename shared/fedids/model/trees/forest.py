"""Vector-leaf trees, stored in XGBoost's JSON format."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import orjson

from fedids.model.trees.structure import LEAF, MAX_DEPTH, TreeStructures
from fedids.types import Array

_LANES = 8  # numpy copies runs of 32 bytes fastest.
_CELLS_AT_A_TIME = 1 << 14


@dataclass(frozen=True)
class Forest:
    structures: TreeStructures
    leaf_weights: Array  # (leaves, classes) float32
    columns: int

    def margins(self, bin_ids: Array) -> Array:
        """(rows, classes): the sum of each row's leaves."""
        margins = np.zeros((len(self._tables), len(bin_ids), _LANES), np.float32)
        for rows, places in self.structures.leaf_slots(bin_ids):
            trees = max(1, _CELLS_AT_A_TIME // places.shape[1])
            for table, sums in zip(self._tables, margins, strict=True):
                for start in range(0, len(places), trees):
                    sums[rows] += table.take(places[start : start + trees], axis=0, mode="clip").sum(axis=0)
        return np.hstack(list(margins))[:, : self.leaf_weights.shape[1]]

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        learner = orjson.loads(text)["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        columns, classes = (int(learner["learner_model_param"][key]) for key in ("num_feature", "num_target"))
        structures, leaves = TreeStructures.from_xgboost(trees, MAX_DEPTH)
        weights = [np.array(tree["leaf_weights"], np.float32).reshape(-1, classes) for tree in trees]
        values = np.array([weights[tree][trees[tree]["right_children"][node]] for tree, node in leaves])
        if not (
            structures.is_valid(columns) and len(values) == structures.leaf_count > 0 and np.isfinite(values).all()
        ):
            raise ValueError("a forest is malformed")
        return cls(structures.with_depth(1), values, columns)

    def to_json(self) -> bytes:
        count, classes = len(self.structures), self.leaf_weights.shape[1]
        model = {
            "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(count)},
            "iteration_indptr": list(range(count + 1)),
            "tree_info": [0] * count,
            "trees": [self._tree(position) for position in range(count)],
        }
        learner = {
            "attributes": {},
            "feature_names": [],
            "feature_types": [],
            "gradient_booster": {"name": "gbtree", "model": model},
            "learner_model_param": {
                "base_score": f"[{','.join('0' * classes)}]",
                "boost_from_average": "0",
                "num_class": "0",
                "num_feature": str(self.columns),
                "num_target": str(classes),
            },
            "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
        }
        return orjson.dumps({"learner": learner, "version": [3, 2, 0]}, option=orjson.OPT_SERIALIZE_NUMPY)

    @cached_property
    def _tables(self) -> list[Array]:
        """The values at each place of the lowest level, for a few classes at a time."""
        values = np.pad(self.leaf_weights, ((0, 0), (0, -self.leaf_weights.shape[1] % _LANES)))
        return [part[self.structures.leaf_at_slot.ravel()] for part in np.hsplit(values, values.shape[1] // _LANES)]

    def _tree(self, position: int) -> dict[str, Any]:
        # Breadth first, because on single rows XGBoost takes the right child to be the left plus 1.
        column, threshold, depth = (
            self.structures.column[position],
            self.structures.threshold[position],
            self.structures.depth,
        )
        places, parents = [0], [-1]
        left, right, columns, thresholds, leaves = [], [], [], [], list[int]()
        for node, place in enumerate(places):
            splits = place < len(column) and column[place] != LEAF
            left.append(len(places) if splits else -1)
            right.append(len(places) + 1 if splits else len(leaves))
            columns.append(int(column[place]) if splits else 0)
            thresholds.append(float(threshold[place]) if splits else 0.0)
            if splits:
                places += [2 * place + 1, 2 * place + 2]
                parents += [node, node]
            else:
                levels_below = depth + 1 - (place + 1).bit_length()
                leaves.append(self.structures.leaf_at_slot[position, ((place + 1) << levels_below) - 2**depth])
        nodes, classes = len(places), self.leaf_weights.shape[1]
        return {
            "id": position,
            "tree_param": {
                "num_deleted": "0",
                "num_feature": str(self.columns),
                "num_nodes": str(nodes),
                "size_leaf_vector": str(classes),
            },
            "left_children": left,
            "right_children": right,
            "parents": parents,
            "split_indices": columns,
            "split_conditions": thresholds,
            "leaf_weights": self.leaf_weights[leaves].ravel(),
            "base_weights": [0.0] * (nodes * classes),
            **{key: [0] * nodes for key in ("default_left", "split_type")},
            **{key: [0.0] * nodes for key in ("loss_changes", "sum_hessian")},
            **{key: [] for key in ("categories", "categories_nodes", "categories_segments", "categories_sizes")},
        }
