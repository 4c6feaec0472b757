"""The cluster and its node groups, as one pass sees them."""
