MOVED = {
    "measure.codec": ("compat.old.measure",),
    "measure.figures": ("compat.old.measure",),
    "measure.fork": ("compat.old.measure", "engine.child.forks"),
    "measure.prediction": ("engine.child.prediction",),
    "measure.race": ("compat.old.measure",),
    "measure.scoring": ("compat.old.measure",),
    "measure.server_command": ("compat.old.measure",),
}
