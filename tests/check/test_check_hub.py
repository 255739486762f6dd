"""hf:NAME, on tiny models built from configs. Nothing is downloaded."""

import numpy as np
import pytest
import torch

from harness import job_of, runparity, spec_of
from made_runs import cli
from runparity import load_run
from runparity._check.cases import case_of, declare, load_model
from runparity._check.request import Request
from runparity._check.source import parse_source
from runparity._engine.subject import Subject

transformers = pytest.importorskip("transformers")

_BERT = {"vocab_size": 50, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
_BERT |= {"intermediate_size": 8, "max_position_embeddings": 12}
_WHISPER = {"vocab_size": 50, "d_model": 8, "num_mel_bins": 4, "max_source_positions": 6}
_WHISPER |= {f"{part}_token_id": 1 for part in ("pad", "bos", "eos", "decoder_start")}
for _side in ("encoder", "decoder"):
    _WHISPER |= {f"{_side}_layers": 1, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 8}
_RESNET = {"embedding_size": 4, "hidden_sizes": [4], "depths": [1], "num_labels": 3}
_T5 = {"vocab_size": 50, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
_YOLOS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
_YOLOS |= {"intermediate_size": 8, "image_size": [32, 32], "num_detection_tokens": 5}


def save(folder, name, **settings):
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("name", "settings", "shapes"),
    [
        ("BertModel", _BERT, [(1, 10, 8), (1, 8)]),
        ("BertForMaskedLM", _BERT, [(1, 10, 50)]),
        (
            "GPT2LMHeadModel",
            {"vocab_size": 50, "n_embd": 8, "n_layer": 1, "n_head": 2},
            [(1, 16, 50)],
        ),
        ("ResNetForImageClassification", _RESNET, [(1, 3)]),
        ("WhisperForConditionalGeneration", _WHISPER, [(1, 4, 50)]),
        ("T5ForConditionalGeneration", _T5, [(1, 4, 50)]),
        ("YolosForObjectDetection", _YOLOS, [(1, 5, 3), (1, 5, 4)]),
    ],
)
def test_each_family_exports_and_gives_the_models_own_answer(
    subject_of, tmp_path, name, settings, shapes
):
    model = save(tmp_path, name, **settings)
    subject = subject_of(f"hf:{tmp_path}", dtype="float32")
    for vector, flat in zip(subject.case.vectors, subject.vectors, strict=True):
        (outputs,) = subject.run_exported(flat)
        assert [output.shape for output in outputs] == shapes
        torch.testing.assert_close(outputs[0], model(**vector.calls[0])[0])


def test_a_tokenisers_output_is_taken_and_no_weight_is_drawn(subject_of, tmp_path):
    config = transformers.BertConfig(**_BERT)
    transformers.BertModel(config, add_pooling_layer=False).save_pretrained(tmp_path)
    ids = np.array([[1, 2, 3]])
    np.savez(tmp_path / "in.npz", input_ids=ids, token_type_ids=ids * 0, attention_mask=ids // ids)
    subject = subject_of(f"hf:{tmp_path}", tmp_path / "in.npz", dtype="bfloat16")
    # This checkpoint has no pooler.
    ((states,),) = subject.run_eager(subject.vectors[0])
    assert (states.shape, states.dtype) == ((1, 3, 8), torch.bfloat16)


def test_wrong_calls_say_what_was_expected(tmp_path, monkeypatch):
    def refusal(*arguments):
        result = cli("check", "hf:bert", *arguments)
        assert result.exit_code == 2
        return result.output

    monkeypatch.chdir(tmp_path)
    model = save("bert", "BertModel", **_BERT)
    np.savez("in.npz", input_ids=np.full((1, 13), 50), attention_mask=np.ones((2, 3), "int32"))
    said = refusal("--inputs", "in.npz")
    assert "input_ids holds 50, outside 0..49" in said
    assert "dimension 1 of input_ids is 13, not tokens 1..12" in said
    assert "dimension 0 of attention_mask is 2, not 1" in said
    (tmp_path / "s.txt").write_text("a cat")
    assert "has no tokenizer" in refusal("--inputs", "s.txt")
    model.config.num_hidden_layers = 2
    model.config.save_pretrained("bert")
    assert "lacks 16 of the weights" in refusal()
    weights = tmp_path / "bert/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-50])
    assert "a whole folder from save_pretrained" in refusal()


def samples_of(subject):
    return {vector.name: vector for group in subject.groups() for vector in group}


def test_lines_of_text_as_notepad_saves_them(subject_of, tmp_path):
    save(tmp_path, "BertModel", **_BERT)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat"]
    transformers.BertTokenizer({w: i for i, w in enumerate(words)}).save_pretrained(tmp_path)
    (tmp_path / "s.txt").write_bytes(b"\xef\xbb\xbfa cat\r\n\r\n" + b"cat " * 20 + b"\r\n")
    subject = subject_of(f"hf:{tmp_path}", tmp_path / "s.txt", dtype="float32")
    samples = samples_of(subject)
    assert list(samples) == ["s:1", "s:3"]
    assert samples["s:1"].calls[0][0].tolist() == [[2, 5, 6, 3] + [0] * 8]
    assert samples["s:1"].counted.sum() == 4
    assert subject.notes == ["read 2 samples from 1 file", "cut to 12 tokens: the sample s:3"]


def test_a_folder_of_text_with_its_readme_and_labels(subject_of, tmp_path):
    save(tmp_path, "BertModel", **_BERT)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat"]
    transformers.BertTokenizer({w: i for i, w in enumerate(words)}).save_pretrained(tmp_path)
    (data := tmp_path / "data").mkdir()
    files = {"README.txt": "a", "labels.txt": "cat", "s.CSV": "text\na cat", "s.txt": "a\ndog"}
    for name, content in {**files, "t.jsonl": '{"text": "cat"}'}.items():
        (data / name).write_text(content)
    subject = subject_of(f"hf:{tmp_path}", data, dtype="float32")
    tokens = {name: v.calls[0][0][0, 1].item() for name, v in samples_of(subject).items()}
    assert tokens == {"s:2": 5, "s:1": 5, "s:2+": 1, "t:1": 6}
    assert subject.notes == [
        "read 4 samples from 3 files",
        "left out of data, as named like a README or a list of labels: 2 files, such as README.txt",
        "blank, since the tokenizer knows no word of it: the sample s:2",
    ]
    named = subject_of(f"hf:{tmp_path}", data / "labels.txt", dtype="float32")
    assert list(samples_of(named)) == ["labels:1"]


def test_images_go_through_the_models_processor(subject_of, tmp_path):
    from PIL import Image

    save(tmp_path / "model", "ResNetForImageClassification", **_RESNET)
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 8})
    processor.save_pretrained(tmp_path / "model")
    (tmp_path / "photos").mkdir()
    Image.new("L", (30, 20), 200).save(tmp_path / "photos/grey.PNG")
    subject = subject_of(f"hf:{tmp_path / 'model'}", tmp_path / "photos", dtype="float32")
    wanted = processor(Image.new("RGB", (30, 20), (200,) * 3), return_tensors="pt").pixel_values
    assert torch.equal(samples_of(subject)["grey"].calls[0][0], wanted)
    assert "blank, with one colour all over: the sample grey" in subject.notes


def test_the_pages_of_a_deep_tiff_reach_a_model_with_one_channel(subject_of, tmp_path):
    from PIL import Image

    save(tmp_path, "ResNetForImageClassification", **_RESNET, num_channels=1)
    plain = {"do_resize": False, "image_mean": [0.0], "image_std": [1.0], "do_convert_rgb": True}
    transformers.ViTImageProcessorPil(**plain).save_pretrained(tmp_path)
    pages = np.arange(128, dtype="uint16").reshape(2, 8, 8) * 514
    first, second = map(Image.fromarray, pages)
    first.save(tmp_path / "scan.tif", save_all=True, append_images=[second])
    subject = subject_of(f"hf:{tmp_path}", tmp_path / "scan.tif", dtype="float32")
    samples = samples_of(subject)
    assert list(samples) == ["scan:1", "scan:2"]
    given = torch.cat([sample.calls[0][0] for sample in samples.values()])
    torch.testing.assert_close(given, torch.tensor(pages[:, None] / 65535).float())
    assert subject.notes[0] == "read 2 samples from 1 file"


def test_sound_is_resampled_and_the_decoder_reads_what_pytorch_writes(subject_of, tmp_path):
    import soundfile

    settings = {**_WHISPER, "max_source_positions": 50, "eos_token_id": 49}
    model = save(tmp_path, "WhisperForConditionalGeneration", **settings)
    transformers.WhisperFeatureExtractor(4, chunk_length=1).save_pretrained(tmp_path)
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(22050.0)).reshape(-1, 2) / 2, 22050)
    subject = subject_of(f"hf:{tmp_path}", tmp_path / "a.wav", dtype="float32")
    sample = samples_of(subject)["a"]
    features, ids = sample.calls[0]
    chosen = model(features, decoder_input_ids=ids).logits.argmax(-1)
    assert torch.equal(chosen[:, :-1][sample.counted[:, 1:]], ids[:, 1:][sample.counted[:, 1:]])
    assert subject.notes[1:] == [
        "mixed to mono: the sample a",
        "resampled to 16,000 Hz: the sample a",
    ]


@pytest.mark.parametrize("end", [0, [7, 0]])
def test_an_end_token_of_0_ends_the_text(tmp_path, end):
    settings = {**_T5, "decoder_start_token_id": 1, "eos_token_id": end}
    model = save(tmp_path, "T5ForConditionalGeneration", **settings)
    # All logits are then equal, and the first token wins.
    model.decoder.final_layer_norm.weight.data.zero_()
    model.save_pretrained(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a"]
    transformers.BertTokenizer({w: i for i, w in enumerate(words)}).save_pretrained(tmp_path)
    (tmp_path / "s.txt").write_text("a")
    source, inputs = parse_source(f"hf:{tmp_path}"), [tmp_path / "s.txt"]
    (written,) = load_model(Request(source, inputs, generate=4), None, "decoder").examples
    assert len(written.calls) == 1
    request = Request(source, inputs)
    assert case_of(load_model(request, None), request).example.counted.sum() == 1


def test_an_artifact_decides_the_inputs_their_length_and_the_outputs(subject_of, tmp_path):
    save(tmp_path, "BertModel", **_BERT)
    like = {"inputs": [["", [1, 7]]], "outputs": 1}
    # As the check.py of a run of release 0.1.0 has it.
    declared = declare(f"hf:{tmp_path}", dtypes=["float32"], like=like)
    subject = Subject(job_of(declared.function, "model", "float32"), 300)
    ((states,),) = subject.run_eager(subject.example)
    assert (len(subject.example.calls[0]), states.shape) == (1, (1, 7, 8))


LATE_RUNNER = """
from runparity.runners.pytorch import Eager

class Late(Eager):
    name = "late"

    def load(self, folder):
        instance = super().load(folder)

        def call(ids, positions):
            logits, token = instance(ids, positions)
            wrong = -logits, logits.argmin(-1, keepdim=True)
            return wrong if positions[0] > 2 else (logits, token)

        return call
"""


def test_generation_is_transformers_own_and_a_fault_is_no_near_tie(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefg"]
    torch.manual_seed(0)
    settings = {"vocab_size": len(words), "n_embd": 8, "n_layer": 1, "n_head": 2}
    model = save(tmp_path / "lm", "GPT2LMHeadModel", **settings, initializer_range=1.0)
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(words)})
    tokenizer.save_pretrained(tmp_path / "lm")
    (tmp_path / "own.py").write_text(LATE_RUNNER)
    options = ["--prompt=a", "--generate=3", "--runner=torch-eager", "--runner=own.py:Late"]
    status, said = runparity("check", "hf:lm", *options, "--out=out", cwd=tmp_path)
    assert status == 1, said
    right, wrong = (cell.vectors[0].generation for cell in load_run(tmp_path / "out").cells)
    ids = tokenizer("a", return_tensors="pt").input_ids
    for _ in range(3):
        ids = torch.cat([ids, model(ids).logits[:, -1:].argmax(-1)], 1)
    assert right.expected == right.actual == tokenizer.decode(ids[0, -3:])
    assert (wrong.parts_at, wrong.status) == (1, "mismatch")
    assert wrong.kl[0] < 1e-6 < min(wrong.margin, wrong.kl[1])
    assert "a fault, beyond what rounding may do" in said


def test_an_encoder_decoder_writes_what_transformers_does(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefg"]
    torch.manual_seed(0)
    settings = {**_T5, "vocab_size": len(words), "decoder_start_token_id": 0, "eos_token_id": None}
    model = save(tmp_path / "t5", "T5ForConditionalGeneration", **settings, initializer_factor=9.0)
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(words)})
    tokenizer.save_pretrained(tmp_path / "t5")
    (tmp_path / "s.txt").write_text("a b c d\ng\n")
    options = ["--inputs=s.txt", "--generate=4", "--require=top1>=1", "--runner=torch-eager"]
    status, said = runparity("check", "hf:t5", *options, "--out=out", cwd=tmp_path)
    assert status == 0, said
    assert said.count("Inputs: read 2 samples from 1 file") == 1
    encoder, decoder = load_run(tmp_path / "out").cells
    assert (encoder.case, encoder.task) == ("t5.generate[encoder]", "embedding")
    for line, vector in zip(("a b c d", "g"), decoder.vectors, strict=True):
        ids = tokenizer(line, return_tensors="pt").input_ids
        written = tokenizer.decode(model.generate(ids, max_new_tokens=4)[0, 1:])
        assert vector.generation.expected == vector.generation.actual == written


@pytest.mark.slow
def test_an_attention_that_overflows_is_kept_in_float32_with_its_cache(tmp_path, make_engine):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefg"]
    torch.manual_seed(0)
    settings = {**_BERT, "vocab_size": len(words), "initializer_range": 1.0}
    model = save(tmp_path, "LlamaForCausalLM", **settings)
    attention = model.model.layers[0].self_attn
    attention.v_proj.weight.data *= 2e4
    attention.o_proj.weight.data /= 2e4
    model.save_pretrained(tmp_path)
    transformers.BertTokenizer({w: i for i, w in enumerate(words)}).save_pretrained(tmp_path)
    request = Request(parse_source(f"hf:{tmp_path}"), prompt="a b", generate=2)
    job = job_of(lambda: case_of(load_model(request, torch.half), request), advises=True)
    spec = spec_of("runparity.runners.pytorch:Eager")
    promotion = make_engine().evaluate(job, spec).cell.promotion
    assert [kept.name for kept in promotion.modules] == ["model.layers.0.self_attn"]
    assert promotion.is_confirmed
