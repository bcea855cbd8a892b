"""Python functions as operators: traced, compiled as calls come, and differentiated."""
