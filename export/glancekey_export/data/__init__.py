"""What the tools read: folders of people, and extractors on their way to a bundle."""
