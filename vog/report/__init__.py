"""Pictures of results, and the report page."""

DEFAULT_EXAMPLES = 32
MAX_EXAMPLES = 500  # each is a picture inside the page
