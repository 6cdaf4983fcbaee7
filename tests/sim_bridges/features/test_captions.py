import numpy as np

from shared.navigation.words import caption_column
from sim_bridges.features.captions import caption_views


def test_a_word_is_strongest_in_the_view_at_its_heading_and_row():
    captions = ["down: a floor\nmiddle: a wall\ntop: a ceiling"] * 8
    captions[2] = "down: a floor\nmiddle: a wall\ntop: a chandelier"  # 90 degrees, which is column 3
    strength = caption_views(captions, 256)[:, caption_column("chandelier", 256)].reshape(3, 12)
    np.testing.assert_allclose(strength[2, 1:6], [0, 1 / 3, 1, 1 / 3, 0], atol=1e-6)
    np.testing.assert_allclose(strength[:, 3], [0, 0.5, 1])


def test_plain_captions_describe_the_middle_row_and_wrap_around():
    strength = caption_views(["note: a piano", "", "", ""], 256)[12:24, caption_column("piano", 256)]
    np.testing.assert_allclose(strength[[10, 11, 0, 1, 6]], [1 / 3, 2 / 3, 1, 2 / 3, 0], atol=1e-6)


def test_words_of_direction_are_not_seen():
    assert not caption_views(["to the left of the"], 256).any()
