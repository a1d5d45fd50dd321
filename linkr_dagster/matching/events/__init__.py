"""The scorer for dated rows with amounts, such as payments, invoices and orders."""
