"""Sets Outrider up in .venv if need be, then starts it. Any other argument goes to outrider.

--test           run the tests instead; other arguments go to pytest
--backend NAME   auto, cuda, metal, vulkan, rocm or cpu; the choice is remembered
--from-source    compile llama.cpp even where a prebuilt wheel exists (remote devices need this)
"""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this file must be able to say so to an older Python)
        sys.exit("Outrider needs Python 3.11 or newer, and this is " + sys.version.split()[0] + ".")
    from launcher.main import main

    sys.exit(main(sys.argv[1:], __doc__))
