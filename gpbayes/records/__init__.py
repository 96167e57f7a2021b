"""Plain results, the `Engine` protocol and storage."""
