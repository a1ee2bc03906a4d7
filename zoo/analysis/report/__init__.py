"""`zoo report`: one HTML page on some runs."""
