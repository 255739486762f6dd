"""The private names of torch that plug-ins need, as every supported release has them."""

from runparity._base.torch_internals import (
    OpOverload,
    TorchDispatchMode,
    ask_for_vector_instructions,
    control_flow,
    dynamo,
    import_inductor_compiler,
    import_serialiser,
    inductor,
    native_library,
    opinfo_table,
    pytree,
    register_quantised_operators,
    schema,
    schema_if_any,
    spec_violation,
)

__all__ = [
    "OpOverload",
    "TorchDispatchMode",
    "ask_for_vector_instructions",
    "control_flow",
    "dynamo",
    "import_inductor_compiler",
    "import_serialiser",
    "inductor",
    "native_library",
    "opinfo_table",
    "pytree",
    "register_quantised_operators",
    "schema",
    "schema_if_any",
    "spec_violation",
]
