"""The files of labelling tools, as the records of an annotations file."""
