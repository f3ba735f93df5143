"""The library as an analyst uses it: any data in, and a fit that can show and use itself."""
