"""The web app and its JSON API. They translate requests and contain no domain logic."""
