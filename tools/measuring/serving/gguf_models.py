"""Writes a Llama model of Transformers as a GGUF file in Q4_0, for llama.cpp's benchmark.

The file has no tokenizer, which that does not need. It needs the peers' interpreter.
"""

from pathlib import Path


def write_q4_0(name: str, file: Path) -> None:
    """As llama-quantize does, it keeps an embedding that is also the last product in 8 bits."""
    import gguf
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    types = gguf.GGMLQuantizationType
    for key, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if "q_proj" in key or "k_proj" in key:
            # A rotary pair is one of each half in Transformers, and two neighbours in llama.cpp.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        kind = types.F32 if weight.ndim == 1 else types.Q8_0 if "embed" in key else types.Q4_0
        writer.add_tensor(
            names.get_name(key, [".weight"]), gguf.quantize(weight, kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
