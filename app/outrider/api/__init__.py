"""The local API: several protocols over HTTP, on a thread of its own."""
