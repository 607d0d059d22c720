# Flickr30k Entities: the shipped model's recipe, on all of the photos. See docs/benchmarks.md.
base: shipped
