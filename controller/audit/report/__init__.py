"""`capstan report`: a time window of a log as one HTML page."""
