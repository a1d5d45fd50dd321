"""Dagster assets, jobs, sensors and schedules for a workspace."""
