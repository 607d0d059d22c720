"""Pictures of results, and the report page."""

DEFAULT_EXAMPLES = 16
MAX_EXAMPLES = 500  # each is a picture inside the page
