"""Speed against peers, on generated data. Run `python -m benchmarks NAME`."""
