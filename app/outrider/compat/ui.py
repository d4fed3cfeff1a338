MOVED = {
    "ui.chat.answering": ("compat.old.ui", "service.answering"),
    "ui.chat.chats": ("compat.old.ui",),
    "ui.chat.turn_view": ("ui.chat.answer_view",),
    "ui.choice": ("service.choice",),
    "ui.fit.naming": ("ui.widgets",),
    "ui.jobs": ("service.jobs",),
    "ui.models.rows": ("compat.old.suggestion_rows",),
    "ui.preferences": ("service.preferences",),
    "ui.reporting": ("compat.old.ui",),
    "ui.theme": ("compat.old.ui",),
    "ui.widgets": ("ui.notices",),
    "ui.worker": ("compat.old.ui", "service.queue"),
}
