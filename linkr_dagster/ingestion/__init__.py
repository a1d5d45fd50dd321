"""From an arrival to a staged batch: the inbox, extraction, suites and profiles."""
