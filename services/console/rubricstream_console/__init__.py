"""The HTTP API and the pages: see, label, approve, roll back."""
