"""What skip-gram needs beside its model: tokens, noise, blocks, checks, and uses of the vectors."""
