"""Randomly initialised encoders, saved as the published ones are: with a classifier or a text tower."""

import json

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
TRANSFORMER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = {**TRANSFORMER, "image_size": 32, "patch_size": 16}

# The three spellings of a size that published models use.
PREPROCESSORS = {
    "resnet": {"size": 32, "crop_pct": 0.875, "resample": 3, **IMAGENET},
    "vit": {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3},
    "clip": {"size": 32, "crop_size": 32, "do_center_crop": True, "resample": 3, **IMAGENET},
}


def save_encoder(folder, family, seed=0):
    """Returns the whole model, of which the encoder is a part."""
    import torch
    import transformers as hf

    torch.manual_seed(seed)
    if family == "resnet":
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 24], depths=[1, 1])
        model = hf.ResNetForImageClassification(config)
    elif family == "vit":
        model = hf.ViTForImageClassification(hf.ViTConfig(**VISION))
    else:
        text = {**TRANSFORMER, "vocab_size": 8}
        model = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=12))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSORS[family]))
    return model.eval()
