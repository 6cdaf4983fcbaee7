"""Captions a camera's frame in one sentence, with a vision-language model that runs locally."""

import re
from pathlib import Path

from PIL import Image

from shared.errors import InputError

_PROMPT = "Describe the place and the objects in this image in one sentence."
_MAX_TOKENS = 32
_FILES = ["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"]  # neither pickles nor code
_PREAMBLE = re.compile(
    r"((in )?(this|the) (image|picture|photo)( shows| depicts|,)? )?((we|i) can see |there (is|are) )?",
    re.IGNORECASE,
)


class Captioner:
    def __init__(self, name: str, device: str = "cpu") -> None:
        """Loads the model `name`, which is a folder or a repository on the Hugging Face hub."""
        import transformers
        from huggingface_hub import snapshot_download

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        local = {"local_files_only": True, "trust_remote_code": False}
        try:
            folder = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=_FILES)
            # Frames stay whole. SmolVLM would cut each into 13 tiles, and take as many times as long.
            self._processor = transformers.AutoProcessor.from_pretrained(
                folder, do_image_splitting=False, **local
            )
            model = transformers.AutoModelForImageTextToText.from_pretrained(
                folder, use_safetensors=True, **local
            )
            self._model = model.float().to(device)
            question = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _PROMPT}]}]
            self._prompt = self._processor.apply_chat_template(question, add_generation_prompt=True)
        except Exception as error:  # the hub, transformers and torch share no other base
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"--model {name}: cannot be loaded: {cause}. Give a folder or a hub repository with a chat "
                "model for images in safetensors, such as HuggingFaceTB/SmolVLM-256M-Instruct"
            ) from None

    def __call__(self, picture: Image.Image) -> str:
        inputs = self._processor(text=self._prompt, images=[picture], return_tensors="pt").to(
            self._model.device
        )
        tokens = self._model.generate(**inputs, max_new_tokens=_MAX_TOKENS, do_sample=False)
        answer = self._processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        sentence = " ".join(answer.split()).partition(". ")[0].rstrip(".")
        return _PREAMBLE.sub("", sentence, count=1)
