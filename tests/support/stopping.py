import ctypes


def flag_for_llama_cpp_alone():
    """A stop flag that Python never sees raised, so that llama.cpp itself meets it, in mid-pass."""
    kind = type("Flag", (ctypes.c_char * 2,), {})
    kind.value = b""  # given in the class's body, ctypes would put its own back
    return kind()
