import pytest

from outrider.errors import InputError
from outrider.models.hub.link import Link, parse_link

NAME = "Qwen/Qwen3-0.6B-GGUF"
PAGE = f"https://huggingface.co/{NAME}"


@pytest.mark.parametrize(
    ("pasted", "revision", "wanted"),
    [
        (NAME, "main", ""),
        (f'\ufeff "{NAME}/"\r\n', "main", ""),
        (f"“{NAME}”", "main", ""),
        ("Qwen\n/\nQwen3-0.6B-GGUF", "main", ""),  # as the page's title is copied
        (f"{PAGE}.git", "main", ""),
        (f"<{PAGE}#files>", "main", ""),
        (f"{PAGE}/discussions/3", "main", ""),
        (f"{PAGE}?show_file_info=a.gguf", "main", ""),
        (f"hf.co/{NAME}:Q8_0", "main", "Q8_0"),
        (f"hf://{NAME}/a.gguf", "main", "a.gguf"),
        (f"HTTPS://WWW.HuggingFace.co/{NAME}/tree/main", "main", ""),
        (f"{PAGE}/tree/v2/Q8_0", "v2", "Q8_0"),
        (f"{PAGE}/blob/main/big/a%20b.gguf", "main", "big/a b.gguf"),
        (f"{PAGE}/resolve/main/a.gguf?download=true", "main", "a.gguf"),
        (f"{PAGE}/blob/refs%2Fpr%2F7/a.gguf", "refs/pr/7", "a.gguf"),
        (f"{PAGE}/blob/refs/pr/7/a.gguf", "refs/pr/7", "a.gguf"),
    ],
)
def test_names_and_links_as_people_paste_them(pasted, revision, wanted):
    assert parse_link(pasted) == Link(NAME, revision, wanted)


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        ("", "not a repository"),
        ("qwen 8b", "not a repository"),
        ("../..", "not a repository"),
        ("https://huggingface.co/Qwen", "not a repository"),
        ("https://example.org/a/b", "not on huggingface.co"),
        ("https://huggingface.co/datasets/a/b", "datasets, not to a model"),
    ],
)
def test_other_text_is_refused_with_an_example(pasted, cause):
    with pytest.raises(InputError, match=f"{cause}.*such as"):
        parse_link(pasted)
