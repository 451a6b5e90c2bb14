"""Reading logs as people save them."""
