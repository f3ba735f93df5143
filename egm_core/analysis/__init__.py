"""The library's entry points, which take a table through the layers below."""
