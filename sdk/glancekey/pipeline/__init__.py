"""From images to a secret and back, with no store. docs/architecture.md lists the stages."""
