from tests.support.fit_window import driver, open_window

__all__ = ["driver", "open_window"]
