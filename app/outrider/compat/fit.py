MOVED = {
    "fit.fallback": ("compat.old.fit",),
    "fit.verdict": ("compat.old.fit",),
}
