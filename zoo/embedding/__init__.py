"""Tables of rows by id, and the step that pulls from them and pushes to them."""
