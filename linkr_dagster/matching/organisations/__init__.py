"""The learned scorer for organisations."""
