"""Writes floor.onnx anew, after a change to FloorNetwork's layers: python -m experiments.floor.export"""

from io import BytesIO

import onnx
import torch

from gmc_ros.perception.floor_network import FloorNetwork
from gmc_ros.perception.vision import GRAPH, HEIGHT, WIDTH


def graph_without_weights() -> bytes:
    exported, image = BytesIO(), torch.zeros(1, HEIGHT, WIDTH, 3, dtype=torch.uint8)
    network = FloorNetwork().eval()
    for weight in network.state_dict().values():
        weight += torch.rand(weight.shape).to(weight.dtype)  # the exporter would merge equal ones
    torch.onnx.export(
        network,
        (image,),
        exported,  # type: ignore[arg-type]
        input_names=["images"],
        opset_version=17,
        dynamo=False,
        export_params=False,
        do_constant_folding=False,
    )
    model = onnx.load_from_string(exported.getvalue())
    # As external constants rather than inputs, so that the runtime can fuse and repack them.
    for weight in model.graph.input[1:]:
        shape = [side.dim_value for side in weight.type.tensor_type.shape.dim]
        constant = model.graph.initializer.add(name=weight.name, dims=shape, data_type=onnx.TensorProto.FLOAT)
        constant.data_location = onnx.TensorProto.EXTERNAL
        constant.external_data.add(key="location", value="given-at-run-time")
    del model.graph.input[1:]
    return model.SerializeToString()


if __name__ == "__main__":
    GRAPH.write_bytes(graph_without_weights())
