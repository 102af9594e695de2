"""Running models: device profiles, inference runtimes, and the published model files."""
