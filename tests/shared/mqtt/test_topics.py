import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shared.errors import InputError
from shared.mqtt.topics import Topics, check_name, quote_name

names = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=16)


@given(names)
@example("..")
@example("a/b+#%2F: $c")
def test_any_name_is_one_plain_level_and_comes_back_whole(name):
    topics = Topics(name)
    topic = topics.from_client(name)
    assert topics.sender(topic) == name
    assert topic.count("/") == 3
    assert "." not in topic + topics.to_client(name) + topics.echo(name) + topics.announcement
    assert not set(quote_name(name)) & set("+#/\\:@$ ")
    assert not quote_name(name).startswith(".")


def test_a_dot_is_encoded_in_topics_but_kept_in_user_names_and_in_the_limit_on_length():
    assert Topics("a.b").from_client("c.d") == "edgenavi/a%2Eb/up/c%2Ed"
    assert quote_name("c.d") == "c.d"
    assert check_name("a." * 100) == "a." * 100


@pytest.mark.parametrize(
    "tail", ["f/down/a", "g/up/a", "f/up/%61", "f/up/a.b", "f/up/", "f/up/a/b", "f/up/%0A", "f/up/%FF"]
)
def test_other_topics_and_other_spellings_have_no_sender(tail):
    assert Topics("f").sender(f"edgenavi/{tail}") is None


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "\x1b[2J", "a" * 201, "\udc80"])
def test_a_name_that_would_spoil_a_log_or_a_path_is_refused(name):
    with pytest.raises(InputError, match="name"):
        check_name(name)
