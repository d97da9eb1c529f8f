"""Self-contained HTML pages: the report of any fit, and the demo."""
