"""The Models page: the library, suggested pairs and downloads."""
