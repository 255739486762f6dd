"""A .tflite file. The numbers are the places of the fields in its schema.fbs."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from ._converted import Converted, Node, Value, as_inventory, mapped
from ._dialect import Inventory
from ._flatbuffer import Table

_CODES, _SUBGRAPHS, _BUFFERS = 1, 2, 4
_TENSORS, _OPERATORS = 0, 3
_SHAPE, _TYPE, _BUFFER = 0, 1, 2
_CODE, _INPUTS, _OUTPUTS, _OPTIONS = 0, 1, 2, 4
_OLD_CODE, _CUSTOM_NAME, _NEW_CODE = 0, 1, 3
_DTYPES = {0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16"}
_DTYPES |= {9: "int8", 10: "float64", 18: "bfloat16"}
# BuiltinOperator, in order.
_BUILTINS = """
add average_pool_2d concatenation conv_2d depthwise_conv_2d depth_to_space dequantize
embedding_lookup floor fully_connected hashtable_lookup l2_normalization l2_pool_2d
local_response_normalization logistic lsh_projection lstm max_pool_2d mul relu relu_n1_to_1 relu6
reshape resize_bilinear rnn softmax space_to_depth svdf tanh concat_embeddings skip_gram call
custom embedding_lookup_sparse pad unidirectional_sequence_rnn gather batch_to_space_nd
space_to_batch_nd transpose mean sub div squeeze unidirectional_sequence_lstm strided_slice
bidirectional_sequence_rnn exp topk_v2 split log_softmax delegate bidirectional_sequence_lstm cast
prelu maximum arg_max minimum less neg padv2 greater greater_equal less_equal select slice sin
transpose_conv sparse_to_dense tile expand_dims equal not_equal log sum sqrt rsqrt shape pow
arg_min fake_quant reduce_prod reduce_max pack logical_or one_hot logical_and logical_not unpack
reduce_min floor_div reduce_any square zeros_like fill floor_mod range resize_nearest_neighbor
leaky_relu squared_difference mirror_pad abs split_v unique ceil reverse_v2 add_n gather_nd cos
where rank elu reverse_sequence matrix_diag quantize matrix_set_diag round hard_swish if while
non_max_suppression_v4 non_max_suppression_v5 scatter_nd select_v2 densify segment_sum
batch_matmul placeholder_for_greater_op_codes cumsum call_once broadcast_to rfft2d conv_3d imag
real complex_abs hashtable hashtable_find hashtable_import hashtable_size reduce_all
conv_3d_transpose var_handle read_variable assign_variable broadcast_args random_standard_normal
bucketize random_uniform multinomial gelu dynamic_update_slice relu_0_to_1 unsorted_segment_prod
unsorted_segment_max unsorted_segment_sum atan2 unsorted_segment_min sign bitcast bitwise_xor
right_shift
"""
_NAMES = dict(enumerate(_BUILTINS.upper().split()))
# Where an operator's options name the activation that was fused into it.
_ACTIVATION_FIELDS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 4}
_ACTIVATION_FIELDS |= dict.fromkeys(("FULLY_CONNECTED", "ADD", "SUB", "MUL", "DIV"), 0)
_ACTIVATIONS = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6", 4: "TANH"}


class TfLite(Converted):
    title = "a .tflite"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        if path.suffix.lower() != ".tflite" or path.is_dir():
            return None
        with mapped(path, "a whole .tflite file") as data:
            if bytes(data[4:8]) != b"TFL3":
                raise ValueError("another format")
            model = Table(data)
            names = list(map(_name, model.tables(_CODES)))
            # A large buffer lies after the tables, and has only its offset in them.
            is_filled = [
                bool(each.raw(0) or each.number(1, "Q")) for each in model.tables(_BUFFERS)
            ]
            nodes = [n for graph in model.tables(_SUBGRAPHS) for n in _in(graph, names, is_filled)]
        return as_inventory("tflite", nodes, "litert-cpu")


def _name(code: Table) -> str:
    number = max(code.number(_OLD_CODE, "b"), code.number(_NEW_CODE, "i"))
    return code.text(_CUSTOM_NAME) or _NAMES.get(number, f"BUILTIN_{number}")


def _in(graph: Table, names: Sequence[str], is_filled: Sequence[bool]) -> Iterator[Node]:
    values = [
        Value(
            _DTYPES.get(tensor.number(_TYPE, "b"), ""),
            len(tensor.numbers(_SHAPE)),
            is_filled[tensor.number(_BUFFER)],
        )
        for tensor in graph.tables(_TENSORS)
    ]
    for operator in graph.tables(_OPERATORS):
        name, given = names[operator.number(_CODE)], operator.table(_OPTIONS)
        inputs, outputs = (
            [values[n] for n in operator.numbers(side) if n >= 0] for side in (_INPUTS, _OUTPUTS)
        )
        if name == "TRANSPOSE_CONV":
            inputs = inputs[2:0:-1]  # It takes the result's shape, the weight, and then the data.
        is_tanh = name == "GELU" and given and given.number(0, "b")
        yield Node(name, inputs, outputs, ["approximate=tanh"] if is_tanh else [])
        fused = (
            given.number(_ACTIVATION_FIELDS[name], "b")
            if given and name in _ACTIVATION_FIELDS
            else 0
        )
        if fused in _ACTIVATIONS:
            yield Node(_ACTIVATIONS[fused], outputs, outputs)
