"""The DSL. Its logic is in C++: these files give it classes, defaults and types."""
