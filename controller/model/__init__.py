"""The values that the other layers exchange. Pure."""
