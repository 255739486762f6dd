"""The exporters, and what is checked of each."""

from typing import NamedTuple

from . import samples
from .samples import DETR, GPT2, MINILM, RESNET, SMOL, VIT, WAV2VEC, WHISPER

YOLO = "yolo"
# What each environment has on top of the project's own. The exporters need other releases of
# transformers than each other. torchvision is only named: its operators are never loaded.
ENVIRONMENTS = {
    "optimum": [["optimum-onnx==0.1.0", "sentence-transformers"]],
    "intel": [["optimum-intel==2.4.0", "nncf"]],
    "et": [["optimum-executorch==1.1.0", "kernels<0.11"]],
    # Its tracing front end turns arrays of one element into numbers, which NumPy 2.4 refuses.
    "coreml": [["numpy<2.4", "transformers<5"]],
    "litert": [["litert-torch==0.10.0", "ai-edge-quantizer==0.10.0"]],
    "yolo": [
        ["opencv-python-headless", "matplotlib", "polars"],
        ["--no-deps", "ultralytics==8.4.190", "torchvision"],
    ],
}
INPUTS = {RESNET: "photos", VIT: "photos", DETR: "photos", WHISPER: "sounds", WAV2VEC: "sounds"}
INPUTS |= dict.fromkeys((MINILM, GPT2, SMOL), "texts.txt")
INPUTS[YOLO] = f"{samples.__file__}:yolo_images"


class Check(NamedTuple):
    """A quantised file has the `gate` that its owner might set. Otherwise it must be equal."""

    model: str
    files: str
    gate: str = ""
    generates: bool = False


class Exporter(NamedTuple):
    name: str
    maker: str
    environment: str
    checks: list[Check]


NEAR = "min(cosine)>=0.95"
EXPORTERS = [
    Exporter("torch.onnx", "torch_onnx", "", [
        Check(RESNET, "resnet-dynamo.onnx"),
        Check(RESNET, "resnet.onnx"),
        Check(RESNET, "scattered/resnet.onnx"),
        Check(MINILM, "minilm-int32.onnx"),
    ]),
    Exporter("Xenova/all-MiniLM-L6-v2", "published", "", [
        Check(MINILM, "xenova-model.onnx"),
        Check(MINILM, "xenova-model_quantized.onnx", NEAR),
    ]),
    Exporter("ONNX Runtime's tools", "onnxruntime_tools", "", [
        Check(RESNET, "resnet-qdq.onnx", NEAR),
        Check(RESNET, "resnet-qoperator.onnx", NEAR),
        Check(RESNET, "resnet-half.onnx"),
        Check(MINILM, "minilm-dynamic.onnx", NEAR),
        Check(MINILM, "minilm-4bit.onnx", "min(cosine)>=0.9"),
    ]),
    Exporter("optimum-onnx", "optimum_onnx", "optimum", [
        Check(GPT2, "gpt2/model.onnx"),
        Check(GPT2, "gpt2-past/model.onnx"),
        Check(GPT2, "gpt2-past/model.onnx", generates=True),
        Check(MINILM, "minilm/model.onnx"),
        Check(WHISPER, "whisper/encoder_model.onnx whisper/decoder_model.onnx"),
        Check(WAV2VEC, "wav2vec2/model.onnx"),
    ]),
    Exporter("optimum-onnx", "optimum_detr", "optimum", [
        Check(DETR, "detr/model.onnx", "boxes>=1"),
    ]),
    Exporter("optimum-intel", "optimum_intel", "intel", [
        Check(RESNET, "ov-resnet/openvino_model.xml"),
        Check(MINILM, "ov-minilm/openvino_model.xml"),
        Check(MINILM, "ov-minilm-int8/openvino_model.xml", NEAR),
        Check(GPT2, "ov-gpt2/openvino_model.xml", generates=True),
    ]),
    Exporter("optimum-executorch", "optimum_executorch", "et", [
        Check(VIT, "et-vit/model.pte"),
        Check(SMOL, "et-smol/model.pte", generates=True),
    ]),
    Exporter("litert-torch, ai-edge-quantizer", "litert", "litert", [
        Check(RESNET, "resnet.tflite"),
        Check(RESNET, "resnet-nhwc.tflite"),
        Check(RESNET, "resnet-int8.tflite", NEAR),
        Check(MINILM, "minilm.tflite"),
        Check(MINILM, "minilm-int8.tflite", NEAR),
    ]),
    Exporter("coremltools, traced", "coreml", "coreml", [
        Check(RESNET, "resnet-sizes.mlpackage"),
        Check(RESNET, "resnet-image.mlpackage"),
        Check(RESNET, "resnet-int8.mlpackage", NEAR),
        Check(MINILM, "minilm.mlpackage"),
    ]),
    Exporter("ultralytics", "ultralytics", "yolo", [
        Check(YOLO, "yolo.onnx"),
        Check(YOLO, "yolo_openvino_model/yolo.xml"),
        Check(YOLO, "yolo-int8.onnx", "snr>=15"),
    ]),
]  # fmt: skip
