"""A fitted fastens forest, as the model compilers run it. Each gives a function of a float32 X."""

import tempfile
from pathlib import Path

import numpy as np


def onnx_runtime(forest, threads):
    import onnxruntime
    from onnx import TensorProto, helper

    parts = [_onnx_arrays(number, tree.tree_, len(forest)) for number, tree in enumerate(forest)]
    arrays = {name: np.concatenate([part[name] for part in parts]).tolist() for name in parts[0]}
    width = forest.ensemble_.width
    node = helper.make_node(
        "TreeEnsembleRegressor", ["X"], ["Y"], domain="ai.onnx.ml", n_targets=width, **arrays
    )
    X = helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, forest.n_features_in_])
    Y = helper.make_tensor_value_info("Y", TensorProto.FLOAT, [None, width])
    opsets = [helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("", 17)]
    model = helper.make_model(helper.make_graph([node], "forest", [X], [Y]), opset_imports=opsets)
    model.ir_version = 9
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda X: session.run(None, {"X": X})[0]


def _onnx_arrays(number, tree, n_trees):
    leaf = tree.children_left < 0
    values = tree.value[:, 0] * leaf[:, None] / n_trees
    nodes, columns = np.nonzero(values)
    return {
        "nodes_treeids": np.full(len(leaf), number),
        "nodes_nodeids": np.arange(len(leaf)),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": tree.feature.clip(0),
        "nodes_values": tree.threshold,
        "nodes_truenodeids": tree.children_left.clip(0),
        "nodes_falsenodeids": tree.children_right.clip(0),
        "target_treeids": np.full(len(nodes), number),
        "target_nodeids": nodes,
        "target_ids": columns,
        "target_weights": values[nodes, columns],
    }


def tl2cgen(forest, threads):
    import tl2cgen
    import treelite

    model = treelite.sklearn.import_model(forest.to_sklearn())
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "forest.so")
        tl2cgen.export_lib(model, "gcc", library, params={"parallel_comp": 8})
        predictor = tl2cgen.Predictor(library, nthread=threads)
    return lambda X: predictor.predict(tl2cgen.DMatrix(X))[:, 0]


COMPILERS = {"onnxruntime": onnx_runtime, "tl2cgen": tl2cgen}
