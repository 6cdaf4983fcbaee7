import hashlib
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from shared.navigation.lexicon import DIRECTIONS, LANDMARKS
from shared.navigation.words import END, PADDING, caption_column, split_words, tokenize


def test_hindi_and_telugu_words_keep_their_vowel_signs():
    assert split_words("सीढ़ियों से ऊपर जाइए") == unicodedata.normalize("NFKC", "सीढ़ियों से ऊपर जाइए").split()
    assert split_words("ఎడమవైపు తిరగండి.") == ["ఎడమవైపు", "తిరగండి", "."]


def test_a_script_without_spaces_goes_by_character():
    assert split_words("左转 sofa") == ["左", "转", "sofa"]


def test_case_unicode_form_synonyms_and_plurals_give_the_same_tokens():
    decomposed = unicodedata.normalize("NFD", "CAFÉ Couches")
    assert tokenize(decomposed, 2048, 80) == tokenize("café sofa", 2048, 80)
    assert tokenize("left", 2048, 80) != tokenize("right", 2048, 80)


@given(st.text(), st.integers(1024, 5000), st.integers(1, 20), st.integers(1, 400))
def test_any_text_gives_tokens_and_columns_in_range(text, vocabulary, max_words, width):
    *tokens, last = tokenize(text, vocabulary, max_words)
    assert last == END and len(tokens) <= max_words
    assert all(max(PADDING, END) < token < vocabulary for token in tokens)
    assert all(0 <= caption_column(word, width) < width for word in split_words(text))


def test_no_word_is_listed_twice():
    words = [word for entry in LANDMARKS + DIRECTIONS for word in entry]
    assert len(words) == len(set(words))


def test_tokens_and_columns_are_those_that_stored_models_were_trained_on():
    words = [word for entry in LANDMARKS + DIRECTIONS for word in entry] + ["lamps", "ukulele", "ऊपर"]
    numbers = tokenize(" ".join(words), 2048, 2048), [caption_column(word, 256) for word in words]
    assert hashlib.sha256(repr(numbers).encode()).hexdigest()[:16] == "9cb5fa34425e1871"
