"""Why a node may not be removed: because of its pods, of itself, or of its group."""
