"""One process for many Clusters: finding them, sharing them out, and keeping them apart."""
