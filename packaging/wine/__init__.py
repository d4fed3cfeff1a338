"""The parts of .ci/wine. Like the launcher, they need only the standard library."""

from launcher.wheels import cache_folder

CACHE = cache_folder() / "wine"
LOG = CACHE / "setup.log"
MINGW = "x86_64-w64-mingw32-{}-posix"  # the other kind has no std::thread
