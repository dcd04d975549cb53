"""Rows and settings as pydantic models, and the Arrow schema of each row model."""
