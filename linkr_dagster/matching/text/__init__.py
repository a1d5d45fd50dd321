"""The scorer for any table of text, such as products, citations and sites: TF-IDF, trained on its own results."""
