"""Writes relu.tflite: NHWC, int8 at both ends, and no signature."""

import sys

sys.path[:0] = sys.argv[1:]

import flatbuffers  # noqa: E402
from ai_edge_litert import schema_py_generated as schema  # noqa: E402


def made(kind, **fields):
    value = kind()
    vars(value).update(fields)
    return value


scale = made(schema.QuantizationParametersT, scale=[1 / 200], zeroPoint=[10])
tensors = [
    made(
        schema.TensorT,
        name=name,
        shape=[1, 4, 4, 3],
        type=schema.TensorType.INT8,
        quantization=scale,
    )
    for name in ("image", "result")
]
ends = {"inputs": [0], "outputs": [1]}
graph = made(schema.SubGraphT, tensors=tensors, operators=[made(schema.OperatorT, **ends)], **ends)
relu = schema.BuiltinOperator.RELU
code = made(schema.OperatorCodeT, builtinCode=relu, deprecatedBuiltinCode=relu)
model = made(
    schema.ModelT, version=3, subgraphs=[graph], operatorCodes=[code], buffers=[schema.BufferT()]
)
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b"TFL3")
with open("relu.tflite", "wb") as file:
    file.write(builder.Output())
