"""The guard server: its database, its rules, and the HTTP in front of them."""
