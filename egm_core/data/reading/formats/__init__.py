"""Each kind of file or object, as a frame of columns or as an annotated matrix."""
