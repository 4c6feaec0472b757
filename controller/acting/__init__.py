"""Carries out the intents that the log holds."""
