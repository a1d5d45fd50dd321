"""Survivorship: master selection and golden records."""
