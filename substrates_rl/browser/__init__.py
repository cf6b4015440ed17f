"""`play`: a person takes a seat, in a browser."""
