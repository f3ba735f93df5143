"""A result as files: listings, spreadsheets and pictures."""
