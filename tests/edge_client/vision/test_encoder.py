import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from coordinator.run import create_run
from edge_client.agents.envdrop.config import EnvDropSettings, ModelSettings, initial_weights
from edge_client.runtime.sessions import open_session
from edge_client.vision.encoder import Encoder, extract_features, find_checkpoint
from edge_client.vision.export import encoder_graph
from edge_client.vision.panoramas import find_panoramas
from edgenavi.cli.main import app
from edgenavi.runs import export_model
from shared.errors import InputError
from shared.settings.schema import FeatureSettings
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import describe_features, load_house
from sim_bridges.features.store import FeatureStore
from tests.edge_client.vision.tiny import PREPROCESSORS, save_encoder

ENCODE_WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, PIL=None, transformers=None, onnx=None)
import numpy
from edge_client.runtime.policy import Policy
numpy.save("live.npy", Policy("bundle").view_encoder.encode(numpy.load("pictures.npy")))
"""


def pictures(count, size=(80, 60)):
    colours = np.random.default_rng(1).integers(0, 256, (count, 6, 8, 3), np.uint8)
    return [Image.fromarray(each).resize(size) for each in colours]


def relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.fixture
def resnet(tmp_path):
    save_encoder(tmp_path / "resnet", "resnet")
    return tmp_path / "resnet"


@pytest.mark.parametrize(("family", "processor"), [("resnet", "ConvNext"), ("vit", "ViT"), ("clip", "CLIP")])
def test_features_equal_those_of_the_whole_model_behind_its_own_processor(tmp_path, family, processor):
    import transformers

    model, images = save_encoder(tmp_path, family), pictures(2) + pictures(1, (45, 71))
    # Since version 5, the processors that need no torchvision have a suffix.
    name = f"{processor}ImageProcessor"
    prepare = (getattr(transformers, f"{name}Pil", None) or getattr(transformers, name))(
        **PREPROCESSORS[family]
    )
    pixels = prepare(images, return_tensors="pt")["pixel_values"]
    expected = {
        "resnet": lambda: model.resnet(pixels).pooler_output.flatten(1),
        "vit": lambda: model.vit(pixels).last_hidden_state[:, 0],
        "clip": lambda: model.visual_projection(model.vision_model(pixels).pooler_output),
    }[family]()
    encoder = Encoder(str(tmp_path))
    assert (
        relative_error(encoder.encode(encoder.preprocessing.apply(images)), expected.detach().numpy()) < 1e-4
    )


@pytest.mark.parametrize(("family", "size"), [("resnet", None), ("vit", 48), ("clip", None), ("clip", 64)])
def test_the_onnx_graph_equals_torch_for_any_number_and_size_of_pictures(tmp_path, family, size):
    save_encoder(tmp_path, family)
    encoder = Encoder(str(tmp_path), size)
    features = FeatureSettings(kind="image", width=encoder.width, encoder=encoder.fingerprint)
    session = open_session(encoder_graph(str(tmp_path), features))
    for images in (pictures(1, (640, 480)), pictures(5, (45, 71)), pictures(2, (20, 20))):
        (values,) = session.run(["features"], {"pictures": np.stack(images)})
        assert relative_error(values, encoder.encode(encoder.preprocessing.apply(images))) < 0.01


def test_a_bundle_without_torch_makes_the_features_that_were_extracted(tmp_path, resnet):
    views, out = pictures(36), tmp_path / "views.features"
    (tmp_path / "images" / "flat" / "hall").mkdir(parents=True)
    for number, view in enumerate(views):
        view.save(tmp_path / "images" / "flat" / "hall" / f"{number}.png")
    pictures(1, (200, 100))[0].save(tmp_path / "images" / "flat" / "door.jpg")
    command = ["features", "extract", tmp_path / "images", "--encoder", resnet, "--size", 40, "--out", out]
    done = CliRunner().invoke(app, [*map(str, command), "--json"], catch_exceptions=False)
    settings = EnvDropSettings(features=describe_features(str(out)), model=ModelSettings(hidden=8))
    assert json.loads(done.stdout) == {"panoramas": 2, "width": 24, "encoder": settings.features.encoder}
    create_run(tmp_path / "run", settings, initial_weights(settings))
    export_model(tmp_path / "run", tmp_path / "bundle", encoder=str(shutil.move(resnet, tmp_path / "moved")))
    np.save(tmp_path / "pictures.npy", np.stack(views))
    subprocess.run([sys.executable, "-c", ENCODE_WITHOUT_TORCH], cwd=tmp_path, check=True)
    (stored,) = FeatureStore(out).views("flat", ["hall"])
    live = np.load(tmp_path / "live.npy")
    assert relative_error(live, stored) < 0.005 < relative_error(np.roll(live, 1, 0), stored)


def test_another_encoder_is_refused_by_export_and_by_a_policy(tmp_path, resnet, small_houses):
    save_encoder(tmp_path / "other", "resnet", seed=1)
    ours = FeatureSettings(kind="image", width=24, encoder=Encoder(str(resnet)).fingerprint)
    with pytest.raises(InputError, match=f"trained on features from {ours.encoder}"):
        encoder_graph(str(tmp_path / "other"), ours)
    with pytest.raises(InputError, match="24 wide, and this model takes 512"):
        encoder_graph(str(resnet), FeatureSettings(kind="image", width=512))
    (tmp_path / "images" / "house01").mkdir(parents=True)
    pictures(1, (32, 16))[0].save(tmp_path / "images" / "house01" / "hall.png")
    for encoder in (Encoder(str(tmp_path / "other")), Encoder(str(resnet), size=48)):
        extract_features(find_panoramas(tmp_path / "images"), encoder, tmp_path / "views.features")
        with pytest.raises(InputError, match="takes features from another"):
            load_house(DataFolder(small_houses), "house01", ours, tmp_path / "views.features")


def test_a_picture_that_is_cut_short_is_named_and_the_old_file_stays(tmp_path, resnet):
    picture, out = tmp_path / "images" / "flat" / "hall.jpg", tmp_path / "views.features"
    picture.parent.mkdir(parents=True)
    pictures(1, (200, 100))[0].save(picture)
    os.truncate(picture, 1000)
    out.write_text("old")
    with pytest.raises(InputError, match=r"hall\.jpg: cannot be read"):
        extract_features(find_panoramas(tmp_path / "images"), Encoder(str(resnet)), out)
    assert [file.read_text() for file in tmp_path.glob("views.*")] == ["old"]


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "has no model.safetensors"),
        (lambda f: os.truncate(f / "model.safetensors", 500), "damaged"),
        (lambda f: edit(f / "config.json", model_type="bert"), "is a 'bert' model"),
        (lambda f: edit(f / "config.json", depths=[1, 2]), "its weights lack"),
        (lambda f: edit(f / "config.json", hidden_sizes=[8, 32]), "do not fit"),
        (lambda f: edit(f / "preprocessor_config.json", size={"height": 32, "width": 64}), "square"),
        (lambda f: edit(f / "preprocessor_config.json", image_std=None), "'image_std' is missing"),
    ],
)
def test_a_folder_that_is_no_usable_encoder_says_why(resnet, spoil, cause):
    spoil(resnet)
    with pytest.raises(InputError, match=cause):
        Encoder(str(resnet))


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'resnet152'"):
        find_checkpoint("resnet-152")


def test_a_hub_out_of_reach_gives_advice(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"openai/clip-vit-base-patch32 .* or give a folder"):
        find_checkpoint("clip")
