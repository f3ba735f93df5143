"""Routes translate, call one function and return."""
