class UserError(Exception):
    """A mistake that the user can fix. The message names the file or setting, the cause and the fix."""
