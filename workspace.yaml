# Dagster's code location. Start Dagster in this directory, as `linkr up` does.
load_from:
  - python_module:
      module_name: linkr_dagster.defs.location
      location_name: linkr
