"""The Claude Agent SDK adapter."""
