"""The quick start: uploaded files wait, with a preview of their columns, until they become sources and a matcher."""
