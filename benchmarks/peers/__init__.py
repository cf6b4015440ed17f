"""Scripts that run other libraries, and the virtual environments that they run in."""
