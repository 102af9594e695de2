"""A bundle's trained instances: listing, auditing and adding them."""
