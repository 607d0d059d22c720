"""`vog bench`: our speed beside a baseline, on made-up data of the real sizes."""
