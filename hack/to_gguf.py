"""Converts a Hugging Face model's folder to llama.cpp's GGUF format, without needing PyTorch.

Knows three small families: SmolLM2 (chat), MiniLM (embeddings) and SmolVLM (vision, whose image encoder is written
beside the output as NAME-mmproj.gguf).
"""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Config = dict[str, Any]
Tensor = tuple[str, NDArray[np.float32]]


def read_json(path: Path) -> Config:
    config: Config = json.loads(path.read_text(encoding="utf-8"))
    return config


def read_tensors(folder: Path) -> Iterator[Tensor]:
    """Yields the floating-point tensors of a safetensors file: a length, a JSON header, then the data."""
    raw = np.memmap(folder / "model.safetensors", np.uint8, "r")
    data = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    for name, entry in json.loads(raw[8:data].tobytes()).items():
        if entry.get("dtype") not in ("BF16", "F32"):
            continue
        start, end = entry["data_offsets"]
        values: NDArray[Any] = np.asarray(raw[data + start : data + end])
        if entry["dtype"] == "BF16":
            # NumPy has no bfloat16, which is the upper half of a float32.
            values = values.view("<u2").astype("<u4") << 16
        yield name, values.view("<f4").reshape(entry["shape"])


def is_vision(name: str) -> bool:
    return "vision_model" in name or "connector" in name


class Vocabulary:
    """A tokenizer's tokens in the order of their ids."""

    def __init__(self, folder: Path) -> None:
        tokenizer = read_json(folder / "tokenizer.json")
        self.model: Config = tokenizer["model"]
        self.special: dict[str, int] = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
        self.ids: dict[str, int] = self.model["vocab"] | self.special
        self.tokens = sorted(self.ids, key=self.ids.__getitem__)
        self.types = [gguf.TokenType.CONTROL if t in self.special else gguf.TokenType.NORMAL for t in self.tokens]


def begin(output: Path, architecture: str, config: Config) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(output, architecture)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    return writer


def finish(writer: gguf.GGUFWriter, architecture: gguf.MODEL_ARCH, layers: int, tensors: Iterable[Tensor]) -> None:
    names = gguf.get_tensor_name_map(architecture, layers)
    for source, values in tensors:
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise SystemExit(f"llama.cpp has no name for the tensor {source}")
        # llama.cpp wants vectors, and the tables that it adds to them, in full precision.
        half = values.ndim == 2 and "position_embd" not in name and "token_types" not in name
        writer.add_tensor(name, values.astype(np.float16) if half else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert_embedder(folder: Path, output: Path, config: Config) -> None:
    vocabulary = Vocabulary(folder)

    def spell(token: str) -> str:
        """WordPiece marks the pieces that continue a word; llama.cpp marks those that begin one."""
        if token in vocabulary.special:
            return token
        return token.removeprefix("##") if token.startswith("##") else f"\u2581{token}"

    writer = begin(output, "bert", config)
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(2)
    writer.add_tokenizer_model("bert")
    writer.add_token_list([spell(token) for token in vocabulary.tokens])
    writer.add_token_types(vocabulary.types)
    tensors = (tensor for tensor in read_tensors(folder) if "pooler" not in tensor[0])
    finish(writer, gguf.MODEL_ARCH.BERT, config["num_hidden_layers"], tensors)


def language_tensors(folder: Path, config: Config) -> Iterator[Tensor]:
    for name, values in read_tensors(folder):
        if is_vision(name):
            continue
        for projection, heads in (("q_proj", "num_attention_heads"), ("k_proj", "num_key_value_heads")):
            if projection in name:
                # llama.cpp interleaves the two halves of each rotary head.
                values = values.reshape(config[heads], 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        yield name.replace("text_model.", ""), values


def convert_language_model(folder: Path, output: Path, config: Config) -> None:
    vocabulary = Vocabulary(folder)
    chat = read_json(folder / "tokenizer_config.json")
    writer = begin(output, "llama", config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary.tokens)
    writer.add_token_types(vocabulary.types)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in vocabulary.model["merges"]])
    writer.add_bos_token_id(vocabulary.ids[chat["bos_token"]])
    writer.add_eos_token_id(vocabulary.ids[chat["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])
    finish(writer, gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"], language_tensors(folder, config))


def convert_image_encoder(folder: Path, output: Path, config: Config) -> None:
    vision = config["vision_config"]
    preprocessor = read_json(folder / "preprocessor_config.json")
    layers = vision.get("num_hidden_layers", 12)
    writer = gguf.GGUFWriter(output, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_use_gelu(True)
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_patch_size(vision["patch_size"])
    # Scaling each image down to one tile keeps it quick on a CPU.
    writer.add_vision_preproc_image_size(vision["image_size"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_block_count(layers)
    writer.add_vision_feed_forward_length(vision.get("intermediate_size", 3072))
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean(preprocessor["image_mean"])
    writer.add_vision_image_std(preprocessor["image_std"])
    finish(writer, gguf.MODEL_ARCH.MMPROJ, layers, (tensor for tensor in read_tensors(folder) if is_vision(tensor[0])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    folder, output = arguments.folder, arguments.output
    config = read_json(folder / "config.json")
    match config["model_type"]:
        case "bert":
            convert_embedder(folder, output, config)
        case "llama":
            convert_language_model(folder, output, config)
        case "idefics3":
            convert_language_model(folder, output, config["text_config"])
            convert_image_encoder(folder, output.with_name(f"{output.stem}-mmproj.gguf"), config)
        case other:
            parser.error(f"cannot convert a model of type {other}")


if __name__ == "__main__":
    main()
