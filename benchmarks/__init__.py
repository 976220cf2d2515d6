"""Speed, memory and accuracy beside peers: `python -m benchmarks`, or `benchmarks.NAME`."""
