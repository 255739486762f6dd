"""hf:NAME, on tiny models built from configs. Nothing is downloaded."""

import numpy as np
import pytest
import torch

from made_runs import cli

transformers = pytest.importorskip("transformers")

_BERT = {"vocab_size": 50, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
_BERT |= {"intermediate_size": 8, "max_position_embeddings": 12}
_WHISPER = {"vocab_size": 50, "d_model": 8, "num_mel_bins": 4, "max_source_positions": 6}
_WHISPER |= {f"{part}_token_id": 1 for part in ("pad", "bos", "eos", "decoder_start")}
for _side in ("encoder", "decoder"):
    _WHISPER |= {f"{_side}_layers": 1, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 8}
_RESNET = {"embedding_size": 4, "hidden_sizes": [4], "depths": [1], "num_labels": 3}


def save(folder, name, **settings):
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("name", "settings", "shapes"),
    [
        ("BertModel", _BERT, [(1, 10, 8), (1, 8)]),
        (
            "GPT2LMHeadModel",
            {"vocab_size": 50, "n_embd": 8, "n_layer": 1, "n_head": 2},
            [(1, 16, 50)],
        ),
        ("ResNetForImageClassification", _RESNET, [(1, 3)]),
        ("WhisperForConditionalGeneration", _WHISPER, [(1, 4, 50)]),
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
    save(tmp_path, "BertForMaskedLM", **_BERT)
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
    assert "attention_mask is int32, not int64" in said
    assert "dimension 0 of attention_mask is 2, not 1" in said
    model.config.num_hidden_layers = 2
    model.config.save_pretrained("bert")
    assert "lacks 16 of the weights" in refusal()
    weights = tmp_path / "bert/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-50])
    assert "a whole folder from save_pretrained" in refusal()
    transformers.T5Config().save_pretrained("bert")
    assert "is a t5 model. Expected a text encoder" in refusal()
