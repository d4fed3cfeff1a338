MOVED = {
    "chat.markdown": ("chat.lines",),
    "chat.message": ("prompting.message",),
    "chat.plain_speed": ("compat.old.chat",),
    "chat.prompt": ("prompting.builder",),
    "chat.template": ("prompting.template",),
    "chat.thinking": ("compat.old.thinking",),
}
