"""`capstan check`: what a controller with these settings would find, without writing anything."""
