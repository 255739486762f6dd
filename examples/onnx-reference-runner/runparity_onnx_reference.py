"""A third party's runner. After `pip install .`: --runner onnx-reference."""

import runparity
from runparity import kit


class OnnxReference(runparity.Runner):
    """torch.onnx, then the evaluator that defines ONNX's operators in NumPy."""

    name = "onnx-reference"
    packages = ("onnx", "onnxscript")
    execution = "simulated"

    def compile(self, program, folder):
        model = kit.export_onnx(program, folder / "model.onnx")
        if model.mutated_buffers:
            raise runparity.Unsupported("an ONNX model keeps no state between calls")
        self.record(folder, notes=model.notes, operators=model.operators)

    def load(self, folder):
        import onnx.reference

        evaluator = onnx.reference.ReferenceEvaluator(onnx.load(folder / "model.onnx"))
        names = evaluator.input_names
        return kit.array_instance(lambda x: evaluator.run(None, dict(zip(names, x, strict=True))))
