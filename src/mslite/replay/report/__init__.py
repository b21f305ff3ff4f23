"""The HTML report. Only `page` and what it imports load jinja2 and matplotlib."""
