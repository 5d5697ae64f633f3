"""Random models that a module's tests share, and adapters for them."""

import copy
import functools

import torch
from model_gguf import save_gguf
from model_oracle import save_random_model


def model_saver(tmp_path_factory, models):
    """save(name) gives the folder, the GGUF file and the reference, which are made once."""

    @functools.cache
    def save(name):
        folder = tmp_path_factory.mktemp(name)
        model_type, settings = models[name]
        reference = save_random_model(folder, model_type, **settings)
        return folder, save_gguf(folder / "model.gguf", reference, folder), reference

    return save


def save_adapter(folder, reference, **settings):
    """Returns the adapted model."""
    import peft

    torch.manual_seed(1)
    defaults = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "init_lora_weights": False}
    config = peft.LoraConfig(**defaults | settings, fan_in_fan_out=reference.config.model_type == "gpt2")
    model = peft.get_peft_model(copy.deepcopy(reference), config).eval()
    model.save_pretrained(folder, save_embedding_layers=False)
    return model
