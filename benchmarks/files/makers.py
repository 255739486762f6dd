"""Each function writes files into the current folder, as its exporter's guide does.

python makers.py FUNCTION
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import samples
import torch

IMAGE = torch.zeros(1, 3, 224, 224)
NAMES = {"input_names": ["pixel_values"], "output_names": ["logits"]}


def optimum_cli(*arguments):
    subprocess.run(
        [Path(sys.executable).with_name("optimum-cli"), "export", *arguments], check=True
    )


def torch_onnx():
    import onnx

    model, batch = samples.resnet(), torch.export.Dim("batch")
    two = IMAGE.repeat(2, 1, 1, 1)
    torch.onnx.export(model, (two,), "resnet-dynamo.onnx", dynamic_shapes=(({0: batch},),))
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(model, (IMAGE,), "resnet.onnx", dynamo=False, dynamic_axes=axes, **NAMES)
    ids = tuple(tensor.int() for tensor in samples.tokens())
    torch.onnx.export(samples.minilm(), ids, "minilm-int32.onnx", external_data=False)
    Path("scattered").mkdir(exist_ok=True)
    apart = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    onnx.save(onnx.load("resnet.onnx"), "scattered/resnet.onnx", **apart)


def published():
    from huggingface_hub import hf_hub_download

    for name in ("model", "model_quantized"):
        file = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
        shutil.copyfile(file, f"xenova-{name}.onnx")


def quantise_statically(source, target, name, batches, **options):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = iter({name: batch.numpy()} for batch in batches)

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(source, target, Reader(), per_channel=True, **options)


def onnxruntime_tools():
    import onnx
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.float16 import convert_float_to_float16

    images = "pixel_values", samples.normalised()
    quantise_statically("resnet.onnx", "resnet-qdq.onnx", *images)
    operators = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
    quantise_statically("resnet.onnx", "resnet-qoperator.onnx", *images, **operators)
    half = convert_float_to_float16(onnx.load("resnet.onnx"), keep_io_types=True)
    onnx.save(half, "resnet-half.onnx")
    quantize_dynamic("xenova-model.onnx", "minilm-dynamic.onnx", per_channel=True)
    quantiser = MatMulNBitsQuantizer(onnx.load("xenova-model.onnx"), block_size=32)
    quantiser.process()
    quantiser.model.save_model_to_file("minilm-4bit.onnx")


def optimum_onnx():
    optimum_cli("onnx", "-m", samples.GPT2, "--task", "text-generation", "gpt2")
    optimum_cli("onnx", "-m", samples.GPT2, "--task", "text-generation-with-past", "gpt2-past")
    optimum_cli("onnx", "-m", samples.MINILM, "--library-name", "sentence_transformers", "minilm")
    optimum_cli("onnx", "-m", samples.WHISPER, "whisper")
    optimum_cli("onnx", "-m", samples.WAV2VEC, "wav2vec2")


def optimum_detr():
    """With transformers' own ResNet in place of timm's, which needs torchvision's operators."""
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file, save_file

    source = Path(
        snapshot_download("facebook/detr-resnet-50", allow_patterns=["*.json", "*.safetensors"])
    )
    shutil.copytree(
        source, samples.DETR, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True
    )
    config = json.loads((source / "config.json").read_text())
    stages = [f"stage{number}" for number in range(1, 5)]
    config |= {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None}
    config["backbone_config"] = {"model_type": "resnet", "out_features": stages}
    Path(samples.DETR, "config.json").write_text(json.dumps(config))
    kinds = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}

    def renamed(name):
        name = re.sub(
            r"model\.(conv|bn)1", lambda m: f"model.embedder.embedder.{kinds[m[1]]}", name
        )
        name = re.sub(r"\.layer(\d)\.", lambda m: f".encoder.stages.{int(m[1]) - 1}.layers.", name)
        name = re.sub(r"\.(conv|bn)(\d)", lambda m: f".layer.{int(m[2]) - 1}.{kinds[m[1]]}", name)
        return re.sub(r"downsample\.(\d)", lambda m: f"shortcut.{kinds[m[1]]}", name)

    weights = {renamed(name): t for name, t in load_file(source / "model.safetensors").items()}
    save_file(weights, Path(samples.DETR, "model.safetensors"), {"format": "pt"})
    optimum_cli("onnx", "-m", samples.DETR, "--task", "object-detection", "detr")


def optimum_intel():
    def export(model, folder, task, *options):
        optimum_cli(
            "openvino", "-m", model, "--task", task, "--library", "transformers", *options, folder
        )

    export(samples.RESNET, "ov-resnet", "image-classification")
    export(samples.MINILM, "ov-minilm", "feature-extraction", "--weight-format", "fp16")
    export(samples.MINILM, "ov-minilm-int8", "feature-extraction", "--weight-format", "int8")
    export(samples.GPT2, "ov-gpt2", "text-generation-with-past")


def optimum_executorch():
    def export(model, folder, task, *options):
        recipe = "--recipe", "xnnpack", "--output_dir", folder
        optimum_cli("executorch", "--model", model, "--task", task, *recipe, *options)

    export(samples.VIT, "et-vit", "image-classification")
    export(samples.SMOL, "et-smol", "text-generation", "--use_custom_sdpa", "--max_seq_len", "64")


def litert():
    import litert_torch
    from ai_edge_quantizer import quantizer, recipe

    model = samples.resnet()
    litert_torch.convert(model, (IMAGE,)).export("resnet.tflite")
    last = litert_torch.to_channel_last_io(model, args=[0]).eval()
    litert_torch.convert(last, (IMAGE.permute(0, 2, 3, 1),)).export("resnet-nhwc.tflite")
    ids = tuple(tensor.int() for tensor in samples.tokens())
    litert_torch.convert(samples.minilm(), ids).export("minilm.tflite")
    dynamic = quantizer.Quantizer("minilm.tflite", recipe.dynamic_wi8_afp32())
    dynamic.quantize().export_model("minilm-int8.tflite", overwrite=True)
    static = quantizer.Quantizer("resnet-nhwc.tflite", recipe.static_wi8_ai8())
    feeds = [{"args_0": image.permute(0, 2, 3, 1).numpy()} for image in samples.normalised()]
    ranges = static.calibrate({"serving_default": feeds})
    static.quantize(ranges).export_model("resnet-int8.tflite", overwrite=True)


def coreml():
    import coremltools as ct
    from coremltools.optimize import coreml as optimize

    def convert(model, inputs, *types, **options):
        traced = torch.jit.trace(model, inputs)
        return ct.convert(
            traced, inputs=list(types), minimum_deployment_target=ct.target.iOS17, **options
        )

    model, shapes = samples.resnet(), ct.EnumeratedShapes([IMAGE.shape, (1, 3, 160, 192)])
    exact = {"compute_precision": ct.precision.FLOAT32}
    convert(model, IMAGE, ct.TensorType(shape=shapes), **exact).save("resnet-sizes.mlpackage")
    # One scale for all channels, as the guide has it.
    bias = [-0.485 / 0.226, -0.456 / 0.226, -0.406 / 0.226]
    image = ct.ImageType(shape=IMAGE.shape, scale=1 / (0.226 * 255), bias=bias)
    convert(model, IMAGE, image).save("resnet-image.mlpackage")
    config = optimize.OptimizationConfig(optimize.OpLinearQuantizerConfig())
    half = convert(model, IMAGE, ct.TensorType(shape=IMAGE.shape))
    optimize.linear_quantize_weights(half, config).save("resnet-int8.mlpackage")
    types = (ct.TensorType(name, (1, 24), np.int32) for name in ("input_ids", "attention_mask"))
    # In float16 its mask becomes 0 times minus infinity, and every output is NaN.
    convert(samples.minilm(), samples.tokens(), *types, **exact).save("minilm.mlpackage")


def ultralytics():
    from ultralytics import YOLO

    torch.manual_seed(0)
    detector = YOLO("yolo11n.yaml")
    # No trained weights are to be had. Its own statistics keep a drawn network's signal alive.
    for module in detector.model.train().modules():
        module.momentum = None
    with torch.no_grad():
        detector.model(torch.cat(list(samples.crops(320))))
        for branch in detector.model.model[-1].cv3:
            branch[-1].bias.fill_(-2.5)
    torch.save({"model": detector.model.eval(), "train_args": {}}, "yolo.pt")
    YOLO("yolo.pt").export(format="onnx", imgsz=320, dynamic=True, simplify=False)
    YOLO("yolo.pt").export(format="openvino", imgsz=320)
    convolutions = {"op_types_to_quantize": ["Conv"]}
    quantise_statically(
        "yolo.onnx", "yolo-int8.onnx", "images", list(samples.crops(320)), **convolutions
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    globals()[sys.argv[1]]()
