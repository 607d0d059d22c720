"""From a picture to its regions, and from text to vectors that score them."""
