# How the store keeps results. Every setting has a default.
