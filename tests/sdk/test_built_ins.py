import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillway import testing
from skillway_agents.text_stats import text_stats
from skillway_skills.text_splitter import text_splitter
from skillway_skills.word_count import word_count


@pytest.mark.parametrize(
    ("text", "words"),
    [("", 0), ("one  two\r\nthree", 3), ("Don't stop - it's 3.14!", 4), ("你好，世界 again", 5)],
)
def test_word_count(text, words):
    assert word_count(text).words == words


@given(st.text("ab .。\n"), st.integers(1, 20))
def test_chunks_fit_and_join_up_to_the_text(text, max_chars):
    chunks = text_splitter(text, max_chars).chunks

    assert "".join(chunks) == text
    assert all(0 < len(chunk) <= max_chars for chunk in chunks)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("First paragraph.\n\nOne. Two three four", "First paragraph.\n\n"),
        ("First paragraph.\r\n\r\nOne. Two three four", "First paragraph.\r\n\r\n"),
        ("A sentence ends here. More words follow", "A sentence ends here. "),
        ("just some words that carry on and on", "just some words that "),
    ],
)
def test_the_splitter_prefers_paragraphs_then_sentences_then_words(text, first):
    assert text_splitter(text, 26).chunks[0] == first


def test_text_stats_counts_each_word_once():
    text = "Words, and 中文。\n\n" * 1000
    stand_ins = {"text_splitter": text_splitter, "word_count": word_count}

    output = testing.run(text_stats, {"text": text}, stand_ins=stand_ins).output

    assert output["chunks"] > 1
    assert output["words"] == 4000
