"""A model, its samples, and the scripts with which its owner would check it without runparity.

python owner.py export | compare FILE | generate
"""

import os
import sys

import torch

PROMPT, TOKENS, GPT2 = "The capital of France is", 32, "openai-community/gpt2"


class Logits(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, image):
        return self.network(image).logits


def resnet18():
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(0)
    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    network = ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes))
    return Logits(network).eval(), (next(images()),)


def images():
    generator = torch.Generator().manual_seed(1)
    for _ in range(int(os.environ.get("SAMPLES", 1))):
        yield torch.randn(1, 3, 224, 224, generator=generator)


def export():
    for file, opset in (("first.onnx", 18), ("second.onnx", 20)):
        torch.onnx.export(*resnet18(), file, opset_version=opset, external_data=False)


@torch.no_grad()
def compare(file):
    import onnxruntime

    model, _ = resnet18()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    for image in images():
        (actual,) = session.run(None, {"image": image.numpy()})
        torch.testing.assert_close(torch.from_numpy(actual), model(image), rtol=1e-3, atol=1e-4)


def generate():
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime
    from transformers import (
        AutoModelForCausalLM,
        AutoTokenizer,
        GenerationConfig,
        TorchExportableModuleWithStaticCache,
    )

    ids = AutoTokenizer.from_pretrained(GPT2)(PROMPT, return_tensors="pt").input_ids
    length = ids.shape[1]
    network = AutoModelForCausalLM.from_pretrained(GPT2).eval()
    wanted = network.generate(ids, max_new_tokens=TOKENS, do_sample=False)[0, length:].tolist()
    tokens, positions = torch.export.Dim.AUTO(max=length), torch.arange(length)
    network.generation_config = GenerationConfig(use_cache=True, cache_implementation="static")
    step = TorchExportableModuleWithStaticCache(network, 1, length + TOKENS)
    inputs = {"input_ids": ids, "cache_position": positions}
    shapes = {"input_ids": {1: tokens}, "cache_position": {0: tokens}}
    with torch.no_grad():
        program = torch.export.export(step, (), inputs, dynamic_shapes=shapes, strict=True)
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    loaded = Runtime.get().load_program(lowered.to_executorch().buffer)
    method, written = loaded.load_method("forward"), []
    for number in range(TOKENS):
        ids = method.execute([ids, positions])[0][:, -1:].argmax(-1)
        positions = torch.tensor([length + number])
        written.append(ids.item())
    assert written == wanted


if __name__ == "__main__":
    torch.set_num_threads(1)
    globals()[sys.argv[1]](*sys.argv[2:])
