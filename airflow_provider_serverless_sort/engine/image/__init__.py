"""The worker image: what goes in it, which program builds it, and where it is pushed."""
