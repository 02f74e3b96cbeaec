"""Downloads SmolLM2-135M-Instruct and writes it as GGUF. Runs in an environment of its own."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (gives numpy its bfloat16)
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

folder = Path(sys.argv[1])


def fetch(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


config = json.loads(fetch("config.json").read_text())
tokenizer = json.loads(fetch("tokenizer.json").read_text())
layers = config["num_hidden_layers"]
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

folder.mkdir()
writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
writer.add_block_count(layers)
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_rope_freq_base(config["rope_theta"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
kinds = gguf.TokenType
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([kinds.CONTROL if it in special else kinds.NORMAL for it in tokens])
merges = tokenizer["model"]["merges"]
writer.add_token_merges([it if isinstance(it, str) else " ".join(it) for it in merges])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
for name, tensor in load_file(fetch("model.safetensors")).items():
    if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the rotary halves
        tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    target = names.get_name(name, try_suffixes=(".weight",))
    writer.add_tensor(target, tensor.astype("float16" if tensor.ndim > 1 else "float32"))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
