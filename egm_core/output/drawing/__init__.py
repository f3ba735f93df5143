"""The pictures themselves. Only this folder imports Matplotlib, which takes most of a second."""
