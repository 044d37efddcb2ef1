from hypothesis import given
from hypothesis import strategies as st

from fastw2v.corpus.vocabulary import PackedWords, iter_word_batches

WORDS = [f"{prefix}{n}" for n in range(200) for prefix in ("", "猫", "a\nb", "\udcff", "\0")]
PACKED = PackedWords(WORDS)


def test_packed_words_preserve_content_and_order():
    assert len(PACKED) == len(WORDS) and list(PACKED) == WORDS
    assert [word for batch in iter_word_batches(PACKED) for word in batch] == WORDS


@given(st.slices(len(WORDS)) | st.integers(-len(WORDS), len(WORDS) - 1))
def test_packed_words_index_like_a_list(index):
    assert PACKED[index] == WORDS[index]
