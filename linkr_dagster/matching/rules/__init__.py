"""Rules that users state: their scorer, their templates and their automatic keys."""
