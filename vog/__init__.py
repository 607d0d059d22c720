"""Video object grounding with semantic roles."""
