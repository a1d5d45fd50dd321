"""Transfers of published tables to targets and to derived sources."""
