"""Reads a .tflite file that somebody else built."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from runparity import Artifact, Contents, Port

from ._runtime import SIGNATURE

_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
_BITS = {"int2": 2, "int4": 4, "uint4": 4, "int8": 8, "uint8": 8}
_OPERATOR = schema.BuiltinOperator


def read(artifact: Artifact) -> tuple[Contents, str | None]:
    """Also give the half-precision type that it holds, if any."""
    data = artifact.path.read_bytes()
    if not schema.Model.ModelBufferHasIdentifier(data, 0):
        raise ValueError("it does not begin as one")
    model = schema.ModelT.InitFromPackedBuf(data)
    signatures = {each.signatureKey.decode(): each for each in model.signatureDefs or ()}
    method = artifact.choose_method(list(signatures), SIGNATURE) if signatures else ""
    signature = signatures.get(method)
    graph = model.subgraphs[signature.subgraphIndex if signature else 0]

    def ports(indices: Any, named: Any) -> list[Port]:
        """A signature sorts its names, and the graph keeps the order."""
        names = {each.tensorIndex: each.name for each in named or ()}
        tensors = ((names.get(index), graph.tensors[index]) for index in indices)
        return [_port((name or tensor.name).decode(), tensor) for name, tensor in tensors]

    def is_stored(tensor: Any) -> bool:
        buffer = model.buffers[tensor.buffer]
        return buffer.data is not None or bool(buffer.size)

    tensors = [tensor for each in model.subgraphs for tensor in each.tensors]
    weights = [tensor for tensor in tensors if _is_scaled(tensor) and is_stored(tensor)]
    codes = [max(each.builtinCode, each.deprecatedBuiltinCode) for each in model.operatorCodes]
    # An operator that reads quantised tensors itself also rounds its other operands.
    computing = (
        each.tensors[index]
        for each in model.subgraphs
        for operator in each.operators or ()
        if codes[operator.opcodeIndex] not in (_OPERATOR.DEQUANTIZE, _OPERATOR.EMBEDDING_LOOKUP)
        for index in (*operator.inputs, *operator.outputs)
        if index >= 0
    )
    contents = Contents(
        method,
        ports(graph.inputs, signature and signature.inputs),
        ports(graph.outputs, signature and signature.outputs),
        methods=list(signatures),
        bits=min((_BITS[t] for w in weights if (t := _TYPES[w.type]) in _BITS), default=0),
        quantises_activations=any(map(_is_scaled, computing)),
        is_stateful=_OPERATOR.ASSIGN_VARIABLE in codes or any(t.isVariable for t in tensors),
    )
    types = {_TYPES[tensor.type] for tensor in tensors}
    return contents, next((half for half in ("bfloat16", "float16") if half in types), None)


def _is_scaled(tensor: Any) -> bool:
    about = tensor.quantization
    return bool(about and ((about.scale is not None and len(about.scale)) or about.details))


def _port(name: str, tensor: Any) -> Port:
    told = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
    sizes = [None if size < 0 else int(size) for size in ([] if told is None else told)]
    port = Port(name, _TYPES[tensor.type], sizes)
    if not _is_scaled(tensor):
        return port
    scale, zero = tensor.quantization.scale.astype(float), tensor.quantization.zeroPoint
    return port._replace(scale=scale.tolist(), offset=(-scale * zero).tolist())
