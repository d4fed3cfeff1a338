"""Skips what fails through Wine 8 or MinGW, and through no fault of ours. Only .ci/wine loads this."""

import pytest

_LINKS = "Wine 8 makes no symbolic links"
_SKIPPED = {
    "test_a_folder_a_missing_file_and_a_dead_link_are_named": _LINKS,
    "test_other_programs_models_are_found_in_place": _LINKS,
    "test_an_abort_in_llama_cpp_is_explained": "MinGW's C runtime is not Python's, and has its own stderr",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := _SKIPPED.get(item.originalname):
            item.add_marker(pytest.mark.skip(reason))
